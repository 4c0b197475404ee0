#pragma once

// The steps of which the kernels of linear algebra are made.
//
// Note [Blocked decompositions]
// Eigen's solver classes allocate, and their products are built for the baseline instruction set alone. So a kernel
// gives Eigen's unblocked routines a narrow panel, which for a small matrix is all of it, and updates the rest with our
// own product. Eigen's sums depend on alignment, so it sees only scratch memory, where that follows from the sizes.

#include <algorithm>
#include <cstdint>
#include <limits>

#include "kernels/layout/matrix.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"
#include "kernels/science/linalg.h"

namespace topcell::kernels::linalg {

template <class T>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

/// A `Matrix` that knows its extents. In one that is written, the rows or the columns are contiguous.
template <class T>
struct MatrixRef : Matrix<T> {
  int64_t rows;
  int64_t columns;

  T& operator()(int64_t i, int64_t j) const { return *this->at(i, j); }
  bool is_empty() const { return rows == 0 || columns == 0; }
  MatrixRef block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {this->from(i, j), height, width};
  }
  /// All from that element on.
  MatrixRef corner(int64_t i, int64_t j) const { return block(i, j, rows - i, columns - j); }
  MatrixRef transposed() const { return {Matrix<T>::transposed(), columns, rows}; }
};

/// Matrix number `index` of `view`, once its leading dimensions are broadcast to those of `whole`.
template <class T>
MatrixRef<T> matrix_in(const View& view, const View& whole, int64_t index) {
  return {matrix_of<T>(view, whole, index), view.sizes[view.rank - 2], view.sizes[view.rank - 1]};
}

/// Which of a matrix's lines are contiguous. Eigen takes columns.
enum class Order : uint8_t { by_rows, by_columns };

/// An uninitialised matrix for a scope.
template <class T>
struct ScratchMatrix : private Scratch, MatrixRef<T> {
  ScratchMatrix(int64_t height, int64_t width, Order order = Order::by_rows)
      : Scratch(height * width * sizeof(T)),
        MatrixRef<T>{order == Order::by_rows ? Matrix<T>{as<T>(), width} : Matrix<T>{as<T>(), 1, height}, height,
                     width} {}
};

/// Calls `body.operator()<T>(index)` for each matrix of `whole`. One of m × n costs about `passes` · m · n · min(m, n)
/// multiply-adds.
template <class Body>
void for_matrices(const View& whole, double passes, const Body& body) {
  const auto m = static_cast<double>(whole.sizes[whole.rank - 2]), n = static_cast<double>(whole.sizes[whole.rank - 1]);
  const double each = 20 + passes * m * n * (4 + 0.1 * std::min(m, n));
  const int64_t count = matrix_count(whole), grain = static_cast<int64_t>(parallel_nanoseconds / 4 / each) + 1;
  for_ranges(count, grain, each * static_cast<double>(count), [&](int64_t begin, int64_t end) {
    with_float_type(whole.dtype, [&]<class T>() {
      for (int64_t index = begin; index < end; ++index) body.template operator()<T>(index);
    });
  });
}

/// Calls `body(element)` for each, in the order of memory.
template <class T, class Body>
void for_elements(const MatrixRef<T>& matrix, const Body& body) {
  const MatrixRef<T> lines = matrix.column_stride == 1 ? matrix : matrix.transposed();
  for (int64_t i = 0; i < lines.rows; ++i) std::for_each_n(lines.at(i), lines.columns, body);
}

template <class T>
void fill(const MatrixRef<T>& matrix, double value) {
  for_elements(matrix, [=](T& element) { element = static_cast<T>(value); });
}

template <class T>
void set_identity(const MatrixRef<T>& matrix) {
  fill(matrix, 0);
  for (int64_t i = 0; i < std::min(matrix.rows, matrix.columns); ++i) matrix(i, i) = 1;
}

template <class T>
void clear_above_diagonal(const MatrixRef<T>& matrix) {
  for (int64_t i = 0; i < matrix.rows; ++i) {
    for (int64_t j = i + 1; j < matrix.columns; ++j) matrix(i, j) = 0;
  }
}

/// to = from, converted.
template <class To, class From>
void assign(const MatrixRef<To>& to, const MatrixRef<From>& from);

/// Divides by the power of 2 that brings the largest magnitude into [1, 2), so that no square overflows, and gives that
/// power. It is NaN if an element is not finite.
template <class T>
T normalize(const MatrixRef<T>& matrix);

/// out = a b, or out += a b.
template <class T>
void multiply(const MatrixRef<T>& out, const MatrixRef<T>& a, const MatrixRef<T>& b, bool accumulate = false);
/// out -= a b
template <class T>
void subtract_product(const MatrixRef<T>& out, const MatrixRef<T>& a, const MatrixRef<T>& b);

/// x = a⁻¹ x, where the rows of x are contiguous.
template <class T>
void solve_in_place(const MatrixRef<T>& a, const MatrixRef<T>& x, Triangle triangle);

}  // namespace topcell::kernels::linalg
