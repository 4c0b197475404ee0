#include <fmt/format.h>
#include <topcell/tensor.h>

#include <cmath>
#include <complex>
#include <ostream>

#include "runtime/modes/observer.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

// NumPy's defaults.
constexpr int64_t most_printed_whole = 1000;
constexpr int64_t edge_items = 3;
constexpr size_t line_width = 75;

/// Gives the real or whole entries that are printed one format, and one width.
std::vector<std::string> format_entries(const std::vector<Tensor>& entries, DType dtype) {
  double largest = 0;
  double smallest = HUGE_VAL;
  int decimals = 0;
  for (const Tensor& entry : entries) {
    const double size = std::abs(entry.item<double>());
    if (!std::isfinite(size) || size == 0) continue;
    largest = std::max(largest, size);
    smallest = std::min(smallest, size);
    const std::string digits = fmt::format("{:.4f}", size);
    decimals = std::max(decimals, static_cast<int>(digits.find_last_not_of('0') - digits.find('.')));
  }
  const bool scientific = largest >= 1e8 || smallest < 1e-4;
  std::vector<std::string> texts;
  size_t width = 0;
  for (const Tensor& entry : entries) {
    if (!is_floating(dtype)) {
      texts.push_back(dtype == boolean ? op::to_text(entry.item<bool>()) : op::to_text(entry.item<int64_t>()));
    } else if (const auto number = entry.item<double>(); std::isnan(number)) {
      texts.emplace_back("nan");
    } else if (std::isinf(number)) {
      texts.emplace_back(number > 0 ? "inf" : "-inf");
    } else {
      texts.push_back(scientific ? fmt::format("{:.4e}", number) : fmt::format("{:#.{}f}", number, decimals));
    }
    width = std::max(width, texts.back().size());
  }
  for (std::string& text : texts) text.insert(0, width - text.size(), ' ');
  return texts;
}

/// The same for complex entries, as in `1.5-2.j`. Each of the two parts has a format of its own.
std::vector<std::string> format_complex_entries(const std::vector<Tensor>& entries) {
  std::vector<Tensor> reals, imaginaries;
  for (const Tensor& entry : entries) {
    const auto number = entry.item<std::complex<double>>();
    const double parts[] = {number.real(), number.imag()};
    reals.push_back(detail::element_as_tensor(&parts[0], float64));
    imaginaries.push_back(detail::element_as_tensor(&parts[1], float64));
  }
  std::vector<std::string> texts = format_entries(reals, float64);
  const std::vector<std::string> tails = format_entries(imaginaries, float64);
  size_t width = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::string tail = tails[i].substr(tails[i].find_first_not_of(' '));
    texts[i].append(tail.starts_with('-') ? "" : "+").append(tail).append("j");
    width = std::max(width, texts[i].size());
  }
  for (std::string& text : texts) text.resize(width, ' ');
  return texts;
}

/// Lays out the brackets and gaps first, since the entries that it meets decide their common format.
class Printer {
 public:
  explicit Printer(const Tensor& tensor) : tensor_(tensor), body_(tensor.body()) { walk(0, 0); }

  std::string text() const {
    const std::vector<std::string> texts =
        is_complex(body_.dtype) ? format_complex_entries(entries_) : format_entries(entries_, body_.dtype);
    std::string text;
    size_t next = 0;
    for (const char piece : pieces_) {
      const size_t column = text.size() - (text.rfind('\n') + 1);
      if (piece == entry) {
        text += texts[next++];
      } else if (piece == gap && column + 1 + texts[next].size() >= line_width) {
        text.append("\n").append(body_.rank, ' ');
      } else {
        text += piece == gap ? ' ' : piece;
      }
    }
    return text;
  }

 private:
  static constexpr char entry = 'e';
  static constexpr char gap = '_';

  void walk(int dim, int64_t offset) {
    if (dim == body_.rank) {
      Layout element;
      element.offset = offset;
      entries_.push_back(view(tensor_, element));
      pieces_ += entry;
      return;
    }
    const int64_t size = body_.sizes[dim];
    const std::string separator =
        dim + 1 == body_.rank ? std::string(1, gap) : std::string(body_.rank - dim - 1, '\n').append(dim + 1, ' ');
    pieces_ += '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i != 0) pieces_ += separator;
      if (i == edge_items && size > 2 * edge_items && body_.numel > most_printed_whole) {
        pieces_.append("...").append(separator);
        i = size - edge_items;
      }
      walk(dim + 1, offset + i * body_.strides[dim]);
    }
    pieces_ += ']';
  }

  const Tensor& tensor_;
  const Body& body_;
  std::string pieces_;
  std::vector<Tensor> entries_;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << op::to_text(tensor);
  const Tensor& shown = resolved_for_host(tensor);
  if (lacks_elements(shown)) return out << op::to_text(shown);
  const Unaudited only_text;
  return out << (shown.numel() == 0 ? "[]" : Printer(shown).text());
}

}  // namespace topcell
