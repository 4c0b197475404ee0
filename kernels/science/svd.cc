// Eigen's `JacobiSVD` is accurate, but on a full matrix it takes many slow sweeps. So it gets one that is almost
// diagonal: the R of A W = Q R, where W holds the eigenvectors of Aᵀ A. W is orthogonal however inexact those are, so
// squaring A costs no accuracy. All of it runs in float64.

#include <Eigen/SVD>
#include <cmath>

#include "kernels/science/as_eigen.h"
#include "kernels/science/orthogonal.h"

namespace topcell::kernels::linalg {
namespace {

/// Up to this many singular values, Eigen's solver keeps its matrices on the stack.
constexpr int most_on_stack = 16;

/// Turns `r` into the U of r = U diag(values) Vᵀ.
template <int most_rows>
void rotate_to_diagonal(const MatrixRef<double>& r, double* values, const MatrixRef<double>& v) {
  using Square = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor, most_rows, most_rows>;
  const Eigen::JacobiSVD<Square, Eigen::NoQRPreconditioner> solver(as_eigen(r),
                                                                   Eigen::ComputeFullU | Eigen::ComputeFullV);
  as_eigen(r) = solver.matrixU();
  as_eigen(values, r.rows) = solver.singularValues();
  as_eigen(v) = solver.matrixV();
}

/// Spoils `a`, which is normalized and has at least as many rows as columns. Gives whether it converged.
bool decompose_normalized(const MatrixRef<double>& u, double* values, const MatrixRef<double>& v,
                          const MatrixRef<double>& a) {
  const int64_t m = a.rows, k = a.columns;
  const ScratchMatrix<double> square(k, k, Order::by_columns), w(k, k, Order::by_columns);
  // The minus sign puts the longest columns of A W first.
  fill(square, 0);
  subtract_product(square, a.transposed(), a);
  if (!diagonalize(square, values, w)) return false;

  const ScratchMatrix<double> turned(m, k, Order::by_columns), taus(k, 1);
  multiply(turned, a, w);
  triangularize(turned, taus.data);
  multiply_reflectors(u, turned, taus.data);

  const MatrixRef<double> r = turned.block(0, 0, k, k), thin = u.block(0, 0, m, k);
  clear_above_diagonal(r.transposed());
  k <= most_on_stack ? rotate_to_diagonal<most_on_stack>(r, values, square)
                     : rotate_to_diagonal<Eigen::Dynamic>(r, values, square);
  multiply(a, thin, r);
  assign(thin, a);
  multiply(v, w, square);
  return true;
}

template <class T>
void decompose_tall(const MatrixRef<T>& u, T* values, const MatrixRef<T>& v, const MatrixRef<T>& a) {
  const int64_t k = a.columns;
  if (k == 0) return set_identity(u);
  const ScratchMatrix<double> work(a.rows, k), left(u.rows, u.columns), right(k, k), diagonal(k, 1);
  assign(work, a);
  const double scale = normalize(work);
  if (std::isnan(scale) || !decompose_normalized(left, diagonal.data, right, work)) {
    for (const auto* result : {&left, &right, &diagonal}) fill(*result, not_a_number<double>);
  }
  assign(u, left);
  assign(v, right);
  for (int64_t i = 0; i < k; ++i) values[i] = static_cast<T>(diagonal(i, 0) * scale);
}

}  // namespace

void svd(View u, void* values, View vh, View a) {
  for_matrices(a, 50, [&]<class T>(int64_t index) {
    const MatrixRef<T> matrix = matrix_in<T>(a, a, index);
    const MatrixRef<T> left = matrix_in<T>(u, a, index), right = matrix_in<T>(vh, a, index).transposed();
    T* own_values = static_cast<T*>(values) + index * std::min(matrix.rows, matrix.columns);
    if (matrix.rows >= matrix.columns) return decompose_tall(left, own_values, right, matrix);
    decompose_tall(right, own_values, left, matrix.transposed());
  });
}

}  // namespace topcell::kernels::linalg
