#pragma once

#include <topcell/topcell.h>

#include <algorithm>
#include <numeric>

#include "tests/fuzz/ops/dice.h"

namespace topcell::fuzz {

/// A tensor of more elements is expanded from no more than these.
inline constexpr int64_t most_stored = 1 << 13;

/// Whether it would take too long to read.
inline bool is_vast(const Tensor& tensor) { return tensor.numel() > 4 * most_stored; }

inline Ints shuffled(Dice& dice, size_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 1; i < count; ++i) std::swap(order[i], order[i - dice.below(i + 1)]);
  return order;
}

/// Row-major; or permuted, with gaps and reversals; or expanded and overlapping. An empty tensor's are anything.
inline Ints draw_strides(Dice& dice, const Ints& shape) {
  const int kind = dice.below(4);
  const Ints order = shuffled(dice, shape.size());
  const bool is_empty = std::ranges::count(shape, 0) != 0;
  Ints strides = shape;
  int64_t reach = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    const size_t dim = kind == 0 ? i : order[i];
    const int64_t step = kind == 2 ? dice.one_of({1, 2, -1}) : 1;
    if (is_empty || shape[dim] <= 1) {
      strides[dim] = dice.integer(-2, 9);
    } else if (shape[dim] > most_stored / reach) {
      strides[dim] = 0;
    } else {
      strides[dim] = kind == 3 ? dice.one_of({0, 1, 3, -1}) : reach * step;
      reach *= shape[dim] * std::abs(step);
    }
  }
  return strides;
}

/// Reals in [0, 1), small whole numbers that tie, or either among extremes. Integers are mostly fit to be indices.
inline Tensor draw_elements(Dice& dice, int64_t count, DType dtype) {
  const uint8_t seed[] = {static_cast<uint8_t>(dice.one_in(is_floating(dtype) ? 3 : 12) ? 3 : 0),
                          static_cast<uint8_t>(dice.below(256))};
  Dice own(seed);
  const int range = dice.one_of({2, 1, 2, 3, 5});
  const int low = dice.one_in(is_floating(dtype) ? 2 : 8) ? -range : 0;
  if (!is_floating(dtype)) {
    std::vector<int64_t> integers(count);
    for (int64_t& integer : integers) integer = own.integer(low, range - 1);
    return tensor(integers, {dtype});
  }
  std::vector<double> reals(count);
  for (double& real : reals) {
    real = own.is_hostile() ? own.special() : range < 3 ? own.below(251) / 251.0 + low / 4.0 : own.below(range) + low;
  }
  return tensor(reals, {dtype});
}

/// On memory that ends where its elements do, so that AddressSanitizer sees a read past them.
inline Tensor draw_tensor(Dice dice, const Ints& shape, DType dtype) {
  const Ints strides = draw_strides(dice, shape);
  const bool has_elements = std::ranges::all_of(shape, [](int64_t size) { return size > 0; });
  int64_t before = 0;
  int64_t after = 0;
  for (size_t dim = 0; has_elements && dim < shape.size(); ++dim) {
    if (shape[dim] > 1) (strides[dim] < 0 ? before : after) += std::abs(strides[dim]) * (shape[dim] - 1);
  }
  const Tensor memory = draw_elements(dice, before + after + 1, dtype);
  void* first = static_cast<char*>(memory.body().data) + before * item_size(dtype);
  const Tensor wrapped = wrap(first, dtype, shape, {.strides = strides, .deleter = [memory] {}});
  return !has_elements && dice.one_in(2) ? zeros(shape, {dtype}) : wrapped;
}

}  // namespace topcell::fuzz
