#include <Eigen/Eigenvalues>
#include <cmath>

#include "kernels/science/as_eigen.h"
#include "kernels/science/orthogonal.h"

namespace topcell::kernels::linalg {

// The steps of Eigen's `SelfAdjointEigenSolver`: reflectors make the matrix tridiagonal, and QR iterations diagonal.
template <class T>
bool diagonalize(const MatrixRef<T>& a, T* values, const MatrixRef<T>& vectors) {
  constexpr int64_t most_iterations_for_each = 30;
  const int64_t n = a.rows;
  const ScratchMatrix<T> spare(2, n);
  auto matrix = as_eigen(a), basis = as_eigen(vectors);
  auto taus = as_eigen(spare.at(0), n - 1), subdiagonal = as_eigen(spare.at(1), n - 1), diagonal = as_eigen(values, n);
  Eigen::internal::tridiagonalization_inplace(matrix, taus);
  for (int64_t i = 0; i < n; ++i) diagonal[i] = a(i, i);
  for (int64_t i = 0; i < n - 1; ++i) subdiagonal[i] = a(i + 1, i);
  if (!vectors.is_empty()) {
    set_identity(vectors);
    multiply_reflectors(vectors.corner(1, 1), a.corner(1, 0), taus.data());
  }
  return Eigen::internal::computeFromTridiagonal_impl(diagonal, subdiagonal, most_iterations_for_each,
                                                      !vectors.is_empty(), basis) == Eigen::Success;
}

template bool diagonalize(const MatrixRef<double>&, double*, const MatrixRef<double>&);

void eigh(void* values, void* vectors, View a) {
  const int64_t n = a.sizes[a.rank - 1], vector_count = vectors ? n : 0;
  for_matrices(a, 20, [&]<class T>(int64_t index) {
    const ScratchMatrix<T> work(n, n, Order::by_columns), basis(n, vector_count, Order::by_columns), diagonal(n, 1);
    assign(work, matrix_in<T>(a, a, index));
    clear_above_diagonal(work);
    const T scale = normalize(work);
    if (std::isnan(scale) || !diagonalize(work, diagonal.data, basis)) {
      fill(diagonal, not_a_number<T>);
      fill(basis, not_a_number<T>);
    }
    for (int64_t i = 0; i < n; ++i) static_cast<T*>(values)[index * n + i] = diagonal(i, 0) * scale;
    if (vectors) assign(MatrixRef<T>{{static_cast<T*>(vectors) + index * n * n, n}, n, n}, basis);
  });
}

}  // namespace topcell::kernels::linalg
