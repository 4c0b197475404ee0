#pragma once

#include <cmath>
#include <complex>

namespace topcell::kernels {

/// By the plain formula, as in PyTorch. The operator would look at each result, to turn some NaNs into infinities.
template <class T>
std::complex<T> complex_product(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// A small whole power is a product, so that i² is exactly -1 and 0⁰ is 1.
inline std::complex<double> complex_power(std::complex<double> base, std::complex<double> exponent) {
  const double times = std::abs(exponent.real());
  if (exponent.imag() != 0 || times > 64 || times != std::floor(times)) return std::pow(base, exponent);
  std::complex<double> power = 1;
  for (auto left = static_cast<unsigned>(times); left != 0; left >>= 1, base *= base) {
    if (left & 1) power *= base;
  }
  return exponent.real() < 0 ? 1.0 / power : power;
}

}  // namespace topcell::kernels
