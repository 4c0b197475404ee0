// See Note [Blocked decompositions].

#include <Eigen/LU>
#include <cmath>
#include <numbers>

#include "kernels/science/as_eigen.h"

namespace topcell::kernels::linalg {
namespace {

constexpr int64_t lu_panel = 16;

/// The rows must be contiguous.
template <class T>
void swap_two_rows(const MatrixRef<T>& x, int64_t i, int64_t j) {
  if (i != j) as_eigen(x.at(i), x.columns).swap(as_eigen(x.at(j), x.columns));
}

template <class T>
void apply_pivots(const MatrixRef<T>& x, const MatrixRef<int32_t>& pivots, bool back) {
  for (int64_t step = 0; step < x.rows; ++step) {
    const int64_t row = back ? x.rows - 1 - step : step;
    swap_two_rows(x, row, pivots(row, 0) - 1);
  }
}

/// det P
int sign_of_pivots(const MatrixRef<int32_t>& pivots) {
  int sign = 1;
  for (int64_t row = 0; row < pivots.rows; ++row) {
    if (pivots(row, 0) != row + 1) sign = -sign;
  }
  return sign;
}

/// Factors `width` columns from the diagonal element `first` down, and swaps whole rows to match.
template <class T>
void factor_lu_panel(const MatrixRef<T>& a, int32_t* pivots, int64_t first, int64_t width) {
  const MatrixRef<T> panel = a.block(first, first, a.rows - first, width);
  const ScratchMatrix<T> work(panel.rows, width, Order::by_columns);
  assign(work, panel);
  auto matrix = as_eigen(work);
  int32_t swaps = 0;
  Eigen::internal::partial_lu_impl<T, Eigen::ColMajor, int32_t>::unblocked_lu(matrix, pivots + first, swaps);
  for (int64_t row = first; row < first + width; ++row) {
    pivots[row] += static_cast<int32_t>(first + 1);
    if (width < a.columns) swap_two_rows(a, row, pivots[row] - 1);
  }
  assign(panel, work);
}

/// The same for any width, by halves.
template <class T>
void factor_lu_columns(const MatrixRef<T>& a, int32_t* pivots, int64_t first, int64_t width) {
  if (width <= lu_panel) return factor_lu_panel(a, pivots, first, width);
  const int64_t left = round_up(width / 2, lu_panel), right = width - left;
  const int64_t middle = first + left, below = a.rows - middle;
  factor_lu_columns(a, pivots, first, left);
  const MatrixRef<T> upper = a.block(first, middle, left, right);
  solve_in_place(a.block(first, first, left, left), upper, {.unit = true});
  subtract_product(a.block(middle, middle, below, right), a.block(middle, first, below, left), upper);
  factor_lu_columns(a, pivots, middle, right);
}

/// `factor` · adj U, with no division: the adjugate of [[a, bᵀ], [0, T]] is [[det T, -bᵀ adj T], [0, a adj T]].
void adjugate_of_upper(const MatrixRef<double>& out, const MatrixRef<double>& u, double factor) {
  fill(out, 0);
  for (int64_t i = u.rows; i-- > 0;) {
    const int64_t rest = u.rows - 1 - i;
    subtract_product(out.block(i, i + 1, 1, rest), u.block(i, i + 1, 1, rest), out.corner(i + 1, i + 1));
    for (int64_t row = i + 1; row < u.rows; ++row) as_eigen(out.at(row, row), u.rows - row) *= u(i, i);
    out(i, i) = factor;
    factor *= u(i, i);
  }
}

}  // namespace

void lu_factor(View lu, int32_t* pivots, View a) {
  for_matrices(a, 1, [&]<class T>(int64_t index) {
    const MatrixRef<T> out = matrix_in<T>(lu, a, index);
    if (out.is_empty()) return;
    assign(out, matrix_in<T>(a, a, index));
    factor_lu_columns(out, pivots + index * out.rows, 0, out.columns);
  });
}

void swap_rows(View out, View pivots, View b, bool back) {
  for_matrices(out, 0.1, [&]<class T>(int64_t index) {
    const MatrixRef<T> swapped = matrix_in<T>(out, out, index);
    assign(swapped, matrix_in<T>(b, out, index));
    apply_pivots(swapped, matrix_in<int32_t>(pivots, out, index), back);
  });
}

void lu_solve(View x, View lu, View pivots, const View* b, bool transposed) {
  for_matrices(x, 2, [&]<class T>(int64_t index) {
    const MatrixRef<T> solution = matrix_in<T>(x, x, index), factors = matrix_in<T>(lu, x, index);
    const MatrixRef<int32_t> swaps = matrix_in<int32_t>(pivots, x, index);
    b ? assign(solution, matrix_in<T>(*b, x, index)) : set_identity(solution);
    if (transposed) {
      solve_in_place(factors.transposed(), solution, {});
      solve_in_place(factors.transposed(), solution, {.upper = true, .unit = true});
      apply_pivots(solution, swaps, true);
    } else {
      apply_pivots(solution, swaps, false);
      solve_in_place(factors, solution, {.unit = true});
      solve_in_place(factors, solution, {.upper = true});
    }
  });
}

void determinant(void* values, void* logarithms, View lu, View pivots) {
  for_matrices(lu, 0, [&]<class T>(int64_t index) {
    const MatrixRef<T> factors = matrix_in<T>(lu, lu, index);
    // The product is kept as fraction · 2^exponent, so that no partial one overflows.
    double fraction = sign_of_pivots(matrix_in<int32_t>(pivots, lu, index));
    long exponent = 0;
    for (int64_t i = 0; i < factors.rows; ++i) {
      int gained = 0;
      fraction = std::frexp(fraction * factors(i, i), &gained);
      exponent += gained;
    }
    T& value = static_cast<T*>(values)[index];
    if (logarithms) {
      const double logarithm = std::log(std::abs(fraction)) + static_cast<double>(exponent) * std::numbers::ln2;
      static_cast<T*>(logarithms)[index] = static_cast<T>(logarithm);
      value = static_cast<T>(std::isnan(fraction) ? fraction : (fraction > 0) - (fraction < 0));
    } else {
      value = static_cast<T>(std::scalbln(fraction, exponent));
    }
  });
}

// They are det P · Pᵀ L⁻ᵀ (adj U)ᵀ. In float64, partial products of float32 pivots stay in range.
void cofactors(View out, View lu, View pivots) {
  for_matrices(out, 3, [&]<class T>(int64_t index) {
    const MatrixRef<int32_t> swaps = matrix_in<int32_t>(pivots, out, index);
    const int64_t n = swaps.rows;
    const ScratchMatrix<double> factors(n, n), adjugate(n, n), work(n, n);
    assign(factors, matrix_in<T>(lu, out, index));
    adjugate_of_upper(adjugate, factors, sign_of_pivots(swaps));
    assign(work, adjugate.transposed());
    solve_in_place(factors.transposed(), work, {.upper = true, .unit = true});
    apply_pivots(work, swaps, true);
    assign(matrix_in<T>(out, out, index), work);
  });
}

}  // namespace topcell::kernels::linalg
