#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// Strided elements in two dimensions, whose extents are passed beside them.
template <class T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  T* at(int64_t row, int64_t column = 0) const { return data + row * row_stride + column * column_stride; }
  /// The part that starts at that element.
  Matrix from(int64_t row, int64_t column = 0) const { return {at(row, column), row_stride, column_stride}; }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  operator Matrix<const T>() const { return {data, row_stride, column_stride}; }
};

/// The number of matrices in a view: the product of all but its last two sizes.
inline int64_t matrix_count(const View& view) {
  int64_t count = 1;
  for (int d = 0; d < view.rank - 2; ++d) count *= view.sizes[d];
  return count;
}

/// Matrix number `index` of `view`, once its leading dimensions are broadcast to those of `whole`.
template <class T>
Matrix<T> matrix_of(const View& view, const View& whole, int64_t index) {
  T* data = view.as<T>();
  // An empty view may have no memory, and a null pointer may not be moved.
  if (!data) return {nullptr, 0, 0};
  for (int d = view.rank - 3, of_whole = whole.rank - 3; d >= 0 && index > 0; --d, --of_whole) {
    const int64_t size = whole.sizes[of_whole], outer = index < size ? 0 : index / size;
    if (view.sizes[d] != 1) data += (index - outer * size) * view.strides[d];
    index = outer;
  }
  return {data, view.strides[view.rank - 2], view.strides[view.rank - 1]};
}

/// For a count that is not negative.
constexpr int64_t divide_up(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t count, int64_t multiple) { return divide_up(count, multiple) * multiple; }

/// The size of the fewest near-equal pieces of at most `limit`. It is at least 1, so that a loop can step by it.
constexpr int64_t even_piece(int64_t count, int64_t limit) {
  return count <= limit ? std::max<int64_t>(count, 1) : divide_up(count, divide_up(count, limit));
}

}  // namespace topcell::kernels
