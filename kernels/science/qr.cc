#include <Eigen/Householder>
#include <cmath>

#include "kernels/science/as_eigen.h"
#include "kernels/science/orthogonal.h"

namespace topcell::kernels::linalg {
namespace {

constexpr int64_t reflector_panel = 32;

template <class T>
void triangularize_panel(const MatrixRef<T>& panel, T* taus) {
  auto matrix = as_eigen(panel);
  alignas(64) T workspace[reflector_panel];
  for (int64_t j = 0; j < panel.columns; ++j) {
    const int64_t height = panel.rows - j;
    T diagonal = 0;
    matrix.col(j).tail(height).makeHouseholderInPlace(taus[j], diagonal);
    matrix(j, j) = diagonal;
    matrix.bottomRightCorner(height, panel.columns - j - 1)
        .applyHouseholderOnTheLeft(matrix.col(j).tail(height - 1), taus[j], workspace);
  }
}

/// x = H x, or Hᵀ x, where H is the product of a panel's reflectors. With their vectors as the columns of V,
/// H = I - V S⁻¹ Vᵀ, where S is the upper triangle of Vᵀ V with 1 / tau on its diagonal.
template <class T>
void reflect(const MatrixRef<T>& x, const MatrixRef<T>& panel, const T* taus, bool transposed) {
  if (x.is_empty()) return;
  const int64_t count = panel.columns;
  const ScratchMatrix<T> v(panel.rows, count), s(count, count), weights(count, x.columns);
  assign(v, panel);
  clear_above_diagonal(v);
  for (int64_t j = 0; j < count; ++j) v(j, j) = 1;
  multiply(s, v.transposed(), v);
  // A tau of 0 gives infinity here, and so a weight of 0.
  for (int64_t j = 0; j < count; ++j) s(j, j) = 1 / taus[j];
  multiply(weights, v.transposed(), x);
  solve_in_place(s, weights, {.upper = !transposed});
  subtract_product(x, v, weights);
}

/// The panel of reflectors that starts at that diagonal element.
template <class T>
MatrixRef<T> panel_at(const MatrixRef<T>& a, int64_t first) {
  return a.block(first, first, a.rows - first, std::min({reflector_panel, a.rows - first, a.columns - first}));
}

}  // namespace

template <class T>
void triangularize(const MatrixRef<T>& a, T* taus) {
  for (int64_t first = 0; first < std::min(a.rows, a.columns); first += reflector_panel) {
    const MatrixRef<T> panel = panel_at(a, first);
    triangularize_panel(panel, taus + first);
    reflect(a.corner(first, first + panel.columns), panel, taus + first, true);
  }
}

// From the last panel to the first, each changes only a corner of what began as the identity.
template <class T>
void multiply_reflectors(const MatrixRef<T>& q, const MatrixRef<T>& reflectors, const T* taus) {
  set_identity(q);
  for (int64_t panel = divide_up(std::min(reflectors.rows, reflectors.columns), reflector_panel); panel-- > 0;) {
    const int64_t first = panel * reflector_panel;
    reflect(q.corner(first, first), panel_at(reflectors, first), taus + first, false);
  }
}

template void triangularize(const MatrixRef<double>&, double*);
template void multiply_reflectors(const MatrixRef<float>&, const MatrixRef<float>&, const float*);
template void multiply_reflectors(const MatrixRef<double>&, const MatrixRef<double>&, const double*);

void qr(View q, View r, View a) {
  for_matrices(a, 4, [&]<class T>(int64_t index) {
    const MatrixRef<T> basis = matrix_in<T>(q, a, index), upper = matrix_in<T>(r, a, index);
    const ScratchMatrix<T> work(basis.rows, upper.columns, Order::by_columns), taus(upper.rows, 1);
    assign(work, matrix_in<T>(a, a, index));
    const T scale = normalize(work);
    if (std::isnan(scale)) {
      fill(basis, scale);
      return fill(upper, scale);
    }
    triangularize(work, taus.data);
    multiply_reflectors(basis, work, taus.data);
    assign(upper, work.block(0, 0, upper.rows, upper.columns));
    clear_above_diagonal(upper.transposed());
    for_elements(upper, [=](T& element) { element *= scale; });
  });
}

}  // namespace topcell::kernels::linalg
