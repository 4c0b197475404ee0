#include <topcell/ops/arithmetic.h>
#include <topcell/ops/einsum.h>
#include <topcell/ops/products.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/sizes.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// A subscript is a number: 0 to 7 for the dimensions under an ellipsis, which end at 7, and then the letters.
using Labels = PoolVector<int>;
using LabelSet = uint64_t;
constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr LabelSet ellipsis_labels = (1U << max_rank) - 1;

LabelSet only(int label) { return LabelSet{1} << label; }

LabelSet set_of(const Labels& labels) {
  LabelSet set = 0;
  for (const int label : labels) set |= only(label);
  return set;
}

/// Those of `labels` that are in `set`, in their order.
Labels among(Labels labels, LabelSet set) {
  std::erase_if(labels, [&](int label) { return !(set & only(label)); });
  return labels;
}

Labels joined(std::initializer_list<Labels> lists) {
  Labels all;
  for (const Labels& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// `covered(letters)` is the number of dimensions under an ellipsis, beside that many letters.
template <class Covered>
Labels parse(std::string_view term, const Covered& covered) {
  Labels labels;
  std::optional<size_t> ellipsis;
  for (size_t i = 0; i < term.size(); ++i) {
    if (const size_t letter = letters.find(term[i]); letter != letters.npos) {
      labels.push_back(max_rank + static_cast<int>(letter));
    } else if (!ellipsis && term.substr(i).starts_with("...")) {
      ellipsis = labels.size();
      i += 2;
    } else if (term[i] != ' ') {
      fail("subscripts are letters and at most one \"...\", unlike \"{}\"", term);
    }
  }
  for (int64_t k = 1, count = covered(std::ssize(labels)); ellipsis && k <= count; ++k) {
    labels.insert(labels.begin() + *ellipsis, max_rank - static_cast<int>(k));
  }
  return labels;
}

/// A tensor with a different label on each dimension.
struct Term {
  Term(Tensor operand, Labels subscripts) : tensor(std::move(operand)), labels(std::move(subscripts)) {
    for (int dim = 0; dim < tensor.rank();) {
      const int label = labels[dim];
      const auto twin = std::find(labels.begin() + dim + 1, labels.end(), label);
      if (twin == labels.end()) {
        ++dim;
        continue;
      }
      tensor = square_diagonal(tensor, dim, static_cast<int>(twin - labels.begin()));
      labels.erase(twin);
      labels.erase(labels.begin() + dim);
      labels.push_back(label);
    }
  }

  Ints dims_of(const Labels& wanted) const {
    Ints dims;
    for (const int label : among(wanted, set_of(labels)))
      dims.push_back(std::ranges::find(labels, label) - labels.begin());
    return dims;
  }
  void sum_all_but(LabelSet kept) {
    const Ints dims = dims_of(among(labels, ~kept));
    if (!dims.empty()) tensor = sum(tensor, dims);
    labels = among(labels, kept);
  }
  /// With its dimensions in that order, and one of size 1 for each label that it lacks.
  Tensor arranged(const Labels& order) const {
    if (order.size() > max_rank) fail("a tensor has at most {} dimensions", max_rank);
    const Ints dims = dims_of(order);
    const Tensor permuted = std::ranges::is_sorted(dims) ? tensor : permute(tensor, dims);
    DimSet lacking;
    for (size_t i = 0; i < order.size(); ++i) lacking.bits |= (set_of(labels) & only(order[i]) ? 0U : 1U) << i;
    return lacking.bits ? unsqueeze_dims(permuted, lacking) : permuted;
  }

  Tensor tensor;
  Labels labels;
};

/// Makes one dimension of `count` from `first`.
Tensor merged(const Tensor& x, size_t first, size_t count) {
  return count == 1 ? x : count == 0 ? unsqueeze(x, first) : flatten(x, first, first + count - 1);
}

/// The product, summed over the labels that are not `kept`, as [batch, left, inner] x [batch, inner, right].
Term contract(Term a, Term b, LabelSet kept) {
  a.sum_all_but(kept | set_of(b.labels));
  b.sum_all_but(kept | set_of(a.labels));
  const LabelSet shared = set_of(a.labels) & set_of(b.labels);
  const Labels batch = among(a.labels, shared & kept);
  const Labels inner = among(a.labels, shared & ~kept);
  const Labels left = among(a.labels, ~shared);
  const Labels right = among(b.labels, ~shared);
  const Labels result = joined({batch, left, right});
  if (inner.empty()) {
    const Tensor first = a.arranged(result);
    return {first * b.arranged(result), result};
  }

  const size_t n = batch.size();
  Tensor x = a.arranged(joined({batch, left, inner}));
  Tensor y = b.arranged(joined({batch, inner, right}));
  // A size of 1 broadcasts, also where it is summed over.
  const Tensor x_inner = sizes_between(x, n + left.size(), max_rank);
  const Tensor sizes = broadcast_sizes(x_inner, sizes_between(y, n, n + inner.size()));
  const Tensor x_lead = sizes_between(x, 0, n + left.size());
  const Tensor y_lead = sizes_between(y, 0, n);
  const Tensor right_sizes = sizes_between(y, n + inner.size(), max_rank);
  x = merged(merged(expand(x, {x_lead, sizes}), n + left.size(), inner.size()), n, left.size());
  y = merged(merged(expand(y, {y_lead, sizes, right_sizes}), n, inner.size()), n + 1, right.size());
  const Tensor product = matmul(x, y);
  if (left.size() == 1 && right.size() == 1) return {product, result};
  return {reshape(product, {sizes_between(product, 0, n), slice(x_lead, 0, n), right_sizes}), result};
}

/// The labels of the result. Without an arrow: the ellipsis, then the letters that appear once, in order.
Labels result_labels(std::string_view equation, const PoolVector<Labels>& operands) {
  LabelSet seen = 0;
  LabelSet repeated = 0;
  for (const Labels& labels : operands) {
    for (const int label : labels) repeated |= std::exchange(seen, seen | only(label)) & only(label);
  }
  Labels labels;
  if (const size_t arrow = equation.find("->"); arrow != equation.npos) {
    labels = parse(equation.substr(arrow + 2), [&](int64_t) { return std::popcount(seen & ellipsis_labels); });
    if (set_of(labels) & ~seen) fail("a subscript of the result appears in no operand");
    if (std::popcount(set_of(labels)) != std::ssize(labels)) fail("a subscript appears twice in the result");
    return labels;
  }
  for (LabelSet rest = seen & (ellipsis_labels | ~repeated); rest; rest &= rest - 1) {
    labels.push_back(std::countr_zero(rest));
  }
  return labels;
}

PoolVector<Labels> operand_labels(std::string_view terms, const Tensors& operands) {
  const int64_t count = std::ranges::count(terms, ',') + 1;
  if (count != std::ssize(operands)) fail("the equation has {} operands, but {} are given", count, operands.size());
  PoolVector<Labels> all;
  for (const Tensor& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    all.push_back(parse(term, [&](int64_t named) { return operand.rank() - named; }));
    if (std::ssize(all.back()) != operand.rank()) fail("subscripts \"{}\" do not fit {}", term, operand);
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
  }
  return all;
}

}  // namespace
}  // namespace op

using namespace op;

Tensor einsum(std::string_view equation, const Tensors& operands, Location at) {
  return public_op("einsum", at, equation, operands).run([&] {
    const PoolVector<Labels> labels = operand_labels(equation.substr(0, equation.find("->")), operands);
    const Labels result = result_labels(equation, labels);
    Term total(operands[0], labels[0]);
    PoolVector<LabelSet> needed_after(operands.size(), set_of(result));
    for (size_t i = operands.size() - 1; i > 0; --i) needed_after[i - 1] = needed_after[i] | set_of(labels[i]);
    for (size_t i = 1; i < operands.size(); ++i)
      total = contract(std::move(total), {operands[i], labels[i]}, needed_after[i]);
    total.sum_all_but(set_of(result));
    return permute(total.tensor, total.dims_of(result));
  });
}

OpFamily einsum_ops() {
  return {
      {{"einsum", "equation, operands", [](const Arguments& a) -> Tensors { return einsum(a.text(0), a.tensors(1)); }}},
      {}};
}

}  // namespace topcell
