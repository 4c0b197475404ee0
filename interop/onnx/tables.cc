#include "interop/onnx/tables.h"

#include <topcell/ops.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <cmath>

namespace topcell::onnx {
namespace {

std::vector<double> first_elements(const Tensor& tensor) {
  constexpr int64_t enough = 1 << 16;
  const Pause pause;
  return slice(flatten(tensor), 0, 0, enough).to_vector<double>();
}

}  // namespace

bool has_infinity(const Tensor& tensor) {
  return std::ranges::any_of(first_elements(tensor), [](double x) { return std::isinf(x); });
}

bool is_mask(const Tensor& tensor) {
  std::vector<double> marks = first_elements(tensor);
  if (std::erase(marks, 0.0) == 0 || marks.empty()) return false;
  const int64_t count = std::ranges::count(marks, marks[0]);
  return count == std::ssize(marks) && count > std::ranges::max(tensor.shape());
}

// x[t]² - x[t - 1] x[t + 1] is the same at every t of a sinusoid or a ramp, and is 0 along a geometric sequence.
bool is_position_table(const Tensor& tensor) {
  constexpr double tolerance = 1e-5;
  const Ints shape = tensor.shape();
  const auto rows = std::ranges::find_if(shape, [](int64_t size) { return size > 1; });
  if (rows == shape.end()) return false;
  const int64_t columns = tensor.numel() / *rows;
  const std::vector<double> x = first_elements(tensor);
  if (std::ssize(x) < 4 * columns) return false;

  bool varies = false;
  for (int64_t column = 0; column < columns; ++column) {
    const auto at = [&](int64_t t) { return x[t * columns + column]; };
    const auto energy = [&](int64_t t) { return at(t) * at(t) - at(t - 1) * at(t + 1); };
    const auto is_negligible = [&](double error) { return std::abs(error) <= tolerance * (at(0) + at(1) * at(1)); };
    if (at(0) != 0 && at(0) != 1) return false;
    if (!is_negligible(energy(2) - energy(1))) return false;
    if (columns == 1 && !is_negligible(energy(1))) return false;
    varies |= at(1) != at(0) && at(3) != 0;
  }
  return varies;
}

}  // namespace topcell::onnx
