// exp A = exp(A / 2ˢ)^(2ˢ), where s brings the norm below 1. There Taylor's series up to degree 19 is exact in float64,
// which float32 uses too, since each squaring doubles the error.

#include <array>
#include <cmath>
#include <utility>

#include "kernels/science/matrix_ref.h"

namespace topcell::kernels::linalg {
namespace {

constexpr auto inverse_factorials = [] {
  std::array<double, 20> terms{1};
  for (size_t k = 1; k < terms.size(); ++k) terms[k] = terms[k - 1] / static_cast<double>(k);
  return terms;
}();

/// The largest sum of a row's magnitudes. It is not finite if some sum is not.
double largest_row_sum(const MatrixRef<double>& a) {
  double largest = 0;
  for (int64_t i = 0; i < a.rows && std::isfinite(largest); ++i) {
    double sum = 0;
    for (int64_t j = 0; j < a.columns; ++j) sum += std::abs(a(i, j));
    largest = std::max(sum, largest);
  }
  return largest;
}

/// Replaces a dense matrix with its exponential.
void exponentiate(const MatrixRef<double>& a) {
  const int64_t n = a.rows;
  const double norm = largest_row_sum(a);
  if (!std::isfinite(norm)) return fill(a, not_a_number<double>);
  const int squarings = norm < 1 ? 0 : std::ilogb(norm) + 1;
  for_elements(a, [shrink = std::ldexp(1.0, -squarings)](double& element) { element *= shrink; });

  const ScratchMatrix<double> a2(n, n), a3(n, n), a4(n, n), one_buffer(n, n), other_buffer(n, n);
  multiply(a2, a, a);
  multiply(a3, a2, a);
  multiply(a4, a2, a2);
  // Horner's rule in A⁴, whose coefficients are four terms each, takes four products more.
  MatrixRef<double> sum = one_buffer, next = other_buffer;
  for (int degree = 16; degree >= 0; degree -= 4) {
    const double* c = &inverse_factorials[degree];
    for (int64_t e = 0; e < n * n; ++e) next.data[e] = c[3] * a3.data[e] + c[2] * a2.data[e] + c[1] * a.data[e];
    if (degree < 16) multiply(next, sum, a4, true);
    for (int64_t i = 0; i < n; ++i) next(i, i) += c[0];
    std::swap(sum, next);
  }
  for (int count = 0; count < squarings; ++count) {
    multiply(next, sum, sum);
    std::swap(sum, next);
  }
  assign(a, sum);
}

}  // namespace

void matrix_exp(View out, View a) {
  const int64_t n = a.sizes[a.rank - 1];
  for_matrices(a, 10, [&]<class T>(int64_t index) {
    const ScratchMatrix<double> work(n, n);
    assign(work, matrix_in<T>(a, a, index));
    exponentiate(work);
    assign(matrix_in<T>(out, a, index), work);
  });
}

}  // namespace topcell::kernels::linalg
