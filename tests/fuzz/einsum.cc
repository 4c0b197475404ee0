// An input is an equation, a line feed, and a digit for each size of each operand, with commas between the operands.

#include <topcell/ops/einsum.h>
#include <topcell/random.h>

#include <map>
#include <sstream>

#include "tests/fuzz/support/programs.h"

namespace topcell::fuzz {
namespace {

/// One character for each dimension: its letter or, under an ellipsis, a digit, of which the last is 9.
std::string spelled_out(std::string term, size_t rank) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  return term.replace(dots, 3, std::string("0123456789").substr(10 - (rank - (term.size() - 3))));
}

/// Adds each product to its element of the result, for an equation that `einsum` has accepted.
void require_definition(std::string equation, const Tensors& operands, const Tensor& result) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::istringstream written(equation.substr(0, arrow) + ',');
  std::vector<std::string> terms(operands.size());
  std::map<char, int64_t> sizes, counts, index;
  for (size_t i = 0; i < terms.size(); ++i) {
    std::getline(written, terms[i], ',');
    terms[i] = spelled_out(terms[i], operands[i].rank());
    for (int dim = 0; const char label : terms[i]) {
      const int64_t size = operands[i].size(dim++);
      if (counts[label]++ == 0 || size != 1) sizes[label] = size;
    }
  }
  std::string kept = arrow == std::string::npos ? "" : spelled_out(equation.substr(arrow + 2), result.rank());
  double combinations = 1;
  for (const auto& [label, count] : counts) {
    if (arrow == std::string::npos && (count == 1 || label <= '9')) kept += label;
    combinations *= static_cast<double>(sizes[label]);
  }
  Ints shape;
  for (const char label : kept) shape.push_back(sizes.at(label));
  require(result.shape() == shape, "the result has the sizes of its subscripts");
  if (combinations > 1000) return;

  const auto place = [&](const Tensor& tensor, const std::string& labels) {
    int64_t offset = 0;
    for (int dim = 0; dim < tensor.rank(); ++dim)
      offset = offset * tensor.size(dim) + index[labels[dim]] % tensor.size(dim);
    return offset;
  };
  std::vector<double> expected(result.numel());
  for (int64_t combination = 0; combination < static_cast<int64_t>(combinations); ++combination) {
    int64_t rest = combination;
    for (const auto& [label, size] : sizes) index[label] = std::exchange(rest, rest / size) % size;
    double product = 1;
    for (size_t i = 0; i < terms.size(); ++i) product *= operands[i].data<double>()[place(operands[i], terms[i])];
    expected[place(result, kept)] += product;
  }
  require(result.to_vector<double>() == expected, "the result is the sum of the products");
}

}  // namespace

std::vector<std::string> seeds() {
  return {"ij,jk->ik\n23,34", "ii\n33", "...ij, ...jk\n2123,532", "aAb,b,bc->cA\n123,3,12", "i...i,->...\n202,"};
}

void feed(const std::string& input) {
  const size_t end = input.find('\n');
  if (end == std::string::npos) return;
  const std::string equation = input.substr(0, end);
  std::istringstream shapes(input.substr(end + 1) + ',');
  succeeds_in_small([&] {
    // The elements are small whole numbers, so that no order of the sums rounds.
    Tensors operands;
    for (std::string digits; operands.size() < 8 && std::getline(shapes, digits, ',');) {
      Ints shape;
      for (const char digit : digits) shape.push_back(digit & 7);
      operands.push_back(randint(-3, 4, shape, {.dtype = float64, .generator = Generator(operands.size())}));
    }
    const Tensor result = einsum(equation, operands);
    require_definition(equation, operands, result);
  });
}

}  // namespace topcell::fuzz
