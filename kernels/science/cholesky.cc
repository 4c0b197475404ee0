// See Note [Blocked decompositions].

#include <Eigen/Cholesky>

#include "kernels/science/as_eigen.h"

namespace topcell::kernels::linalg {
namespace {

constexpr int64_t cholesky_panel = 32;

/// Gives how many of the columns could be factored.
template <class T>
int64_t factor_corner(const MatrixRef<T>& corner) {
  auto matrix = as_eigen(corner);
  const int64_t failed = Eigen::internal::llt_inplace<T, Eigen::Lower>::unblocked(matrix);
  // Eigen stops at a pivot that is negative or 0, but not at a NaN.
  int64_t column = 0;
  while (column < corner.columns && column != failed && corner(column, column) > 0) ++column;
  return column;
}

/// Turns the lower triangle, whose columns are contiguous, into its factor. Gives the status.
template <class T>
int64_t factor_positive_definite(const MatrixRef<T>& a) {
  for (int64_t first = 0; first < a.rows; first += cholesky_panel) {
    const int64_t height = a.rows - first, width = std::min(cholesky_panel, height);
    const MatrixRef<T> panel = a.block(first, first, height, width), corner = panel.block(0, 0, width, width);
    subtract_product(panel, a.block(first, 0, height, first), a.block(first, 0, width, first).transposed());
    if (const int64_t done = factor_corner(corner); done < width) return first + done + 1;
    solve_in_place(corner, panel.corner(width, 0).transposed(), {});
  }
  return 0;
}

}  // namespace

void cholesky(View factor, int32_t* info, View a) {
  for_matrices(a, 1, [&]<class T>(int64_t index) {
    const MatrixRef<T> out = matrix_in<T>(factor, a, index);
    const ScratchMatrix<T> work(out.rows, out.columns, Order::by_columns);
    assign(work, matrix_in<T>(a, a, index));
    info[index] = static_cast<int32_t>(factor_positive_definite(work));
    if (info[index] != 0) return fill(out, not_a_number<T>);
    assign(out, work);
    clear_above_diagonal(out);
  });
}

}  // namespace topcell::kernels::linalg
