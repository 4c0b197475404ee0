#include "kernels/science/special_functions.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace topcell::kernels::special {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

/// (-1)ⁿ
double alternating(int n) { return n % 2 == 0 ? 1 : -1; }

/// Adds `term`, then that times `ratio(0)`, then that times `ratio(1)`, and so on, until a term no longer counts.
template <class Ratio>
double sum_of_series(double term, const Ratio& ratio) {
  double sum = term;
  for (double k = 0; std::abs(term) > 0x1p-54 * std::abs(sum); ++k) {
    term *= ratio(k);
    sum += term;
  }
  return sum;
}

/// The Bernoulli numbers B₂, B₄, B₆ and so on.
constexpr double bernoulli_numbers[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                        5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

// ψ(x) = ψ(x + 1) - 1 / x, and for a large x, ψ(x) = log x - 1 / (2x) - Σ B₂ₖ / (2k x²ᵏ).
double positive_digamma(double x) {
  double sum = 0;
  for (; x < 10; ++x) sum += 1 / x;
  double power = 1;
  for (int k = 1; const double bernoulli : bernoulli_numbers) {
    power /= x * x;
    sum += bernoulli / (2 * k++) * power;
  }
  return std::log(x) - 0.5 / x - sum;
}

// ψ⁽ⁿ⁾(x) = (-1)ⁿ⁺¹ n! Σ 1 / (x + k)ⁿ⁺¹, where the formula of Euler and Maclaurin gives the sum from `far` on.
// The terms are in units of the first, and so in range wherever the result is.
double positive_polygamma(double x, int n) {
  if (std::isinf(x)) return 0;
  const auto term_at = [&](double place) { return std::pow(x / place, n + 1); };
  double sum = 0;
  double far = x;
  for (int k = 1; far < 12 + 2 * n; ++k) {
    sum += term_at(far);
    far = x + k;
  }
  double rest = far / n + 0.5;
  double factor = (n + 1) / (2 * far);
  for (int k = 2; const double bernoulli : bernoulli_numbers) {
    rest += bernoulli * factor;
    factor *= (n + k) * (n + k + 1) / ((k + 1) * (k + 2) * far * far);
    k += 2;
  }
  double result = (sum + term_at(far) * rest) / x;
  for (int k = n; k > 0; --k) result *= k / x;
  return -alternating(n) * result;
}

/// e^(factor x²), for a factor that is a power of 2. The exponential would magnify the rounding of x², so that is
/// undone.
double exp_of_square(double x, double factor) {
  const double square = x * x;
  const double rounding = std::abs(x) < 40 ? std::fma(x, x, -square) : 0;
  return std::exp(factor * square) * (1 + factor * rounding);
}

// The derivatives of erfcx obey yₖ₊₁ = 2x yₖ + 2k yₖ₋₁, from y₁ = 2x y₀ - 2 / √π. For a large x that cancels, but
// backwards it is a continued fraction: yₖ / yₖ₋₁ = 2k / (yₖ₊₁ / yₖ - 2x).
double erfcx_backwards(double x, int n) {
  const double root = std::sqrt(n) + 14 / x;
  double ratio = 0;
  double product = 1;
  for (int k = static_cast<int>(root * root) + 10; k > 0; --k) {
    ratio = k / (ratio / 2 - x);
    if (k <= n) product *= ratio;
  }
  return product * inv_sqrtpi / (x - ratio / 2);
}

/// For |y| ≤ 1/2: the first terms of its series, and two steps of Halley's method.
double central_erfinv(double y) {
  const double s = y / (2 * inv_sqrtpi);
  double x = s * (1 + s * s * (1.0 / 3 + s * s * (7.0 / 30)));
  for (int step = 0; step < 2; ++step) {
    const double newton = (std::erf(x) - y) / (2 * inv_sqrtpi * std::exp(-x * x));
    x -= newton / (1 + x * newton);
  }
  return x;
}

/// For p ≤ 1/4: formula 26.2.23 of Abramowitz and Stegun, and two steps of Halley's method on log ndtr(x) = log p.
double lower_ndtri(double p) {
  const double log_p = std::log(p);
  if (p == 0) return log_p;
  const double t = std::sqrt(-2 * log_p);
  double x = (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t;
  for (int step = 0; step < 2; ++step) {
    const double scaled = erfcx(-x / sqrt2, 0);
    const double slope = sqrt2 * inv_sqrtpi / scaled;
    const double newton = (std::log(scaled / 2) - x * x / 2 - log_p) / slope;
    x -= newton / (1 + newton * (x + slope) / 2);
  }
  return x;
}

/// The binomial coefficient of 2k over k, divided by 4ᵏ.
double central_share(int k) {
  double share = 1;
  for (int i = 1; i <= k; ++i) share *= (i - 0.5) / i;
  return share;
}

// For x ≥ 0, derivative n of e⁻ˣ I₀(x) is (-2)ⁿ central_share(n) e⁻²ˣ M(1/2, n + 1, 2x), with Kummer's series M.
double i0e_by_kummer(double x, int n) {
  const double series = sum_of_series(1, [&](double k) { return (k + 0.5) * 2 * x / ((k + n + 1) * (k + 1)); });
  return std::pow(-2, n) * central_share(n) * std::exp(-2 * x) * series;
}

// For a large x, e⁻ˣ I(x) = Σ cₖ / (√(2π) x^(k + 1/2)), where c₀ = 1 and cₖ₊₁ = cₖ ((2k + 1)² - 4 kind²) / (8k + 8).
// Each term is differentiated n times.
double far_scaled_bessel(int kind, double x, int n) {
  double first = inv_sqrtpi / (sqrt2 * std::sqrt(x));
  for (int i = 0; i < n; ++i) first *= -(i + 0.5) / x;
  return sum_of_series(first, [&](double k) {
    return ((2 * k + 1) * (2 * k + 1) - 4 * kind * kind) / ((8 * k + 8) * x) * (k + 0.5 + n) / (k + 0.5);
  });
}

double scaled_bessel(int kind, double x, int n) {
  const bool is_odd = (kind + n) % 2 == 1;
  if (x < 0) return (is_odd ? -1 : 1) * scaled_bessel(kind, -x, n);
  if (x == 0 && is_odd) return 0;
  if (x > 20 + 3 * n) return far_scaled_bessel(kind, x, n);
  if (n == 0) return std::exp(-x) * i0(x, kind);
  // i1e = i0e + i0e′
  return i0e_by_kummer(x, n) + (kind == 1 ? i0e_by_kummer(x, n + 1) : 0);
}

/// sin(π (x + quarters / 2)). Only exact steps come before the product with π, so its zeros are exact.
double sine_of_half_turns(double x, int quarters) {
  const double rest = std::remainder(x, 2);
  const double size = std::abs(rest);
  const double sign = alternating(quarters / 2);
  if (quarters % 2 == 1) return sign * std::sin(pi * (0.5 - size));
  return sign * std::copysign(std::sin(pi * std::min(size, 1 - size)), rest);
}

}  // namespace

// `std::lgamma` also writes a global variable, on which threads would race.
double lgamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

double digamma(double x, int n) {
  if (!(x <= 0)) return n == 0 ? positive_digamma(x) : positive_polygamma(x, n);
  const double above = x - std::floor(x);
  const double below = std::ceil(x) - x;
  if (std::isinf(x)) return NAN;
  if (above == 0 && n > 0) return -alternating(n) * INFINITY;
  if (above == 0) return x == 0 ? -1 / x : NAN;
  // ψ(x) - ψ(1 - x) has the period 1.
  return digamma(above, n) - alternating(n) * digamma(below, n) + alternating(n) * digamma(1 - x, n);
}

// In the tail, erfc would magnify the rounding of its argument.
double ndtr(double x) { return x < -3 ? erfcx(-x / sqrt2, 0) / 2 * exp_of_square(x, -0.5) : std::erfc(-x / sqrt2) / 2; }

double log_ndtr(double x) { return x < 0 ? std::log(erfcx(-x / sqrt2, 0) / 2) - x / 2 * x : std::log1p(-ndtr(-x)); }

double ndtri(double p) {
  if (p < 0.25) return lower_ndtri(p);
  return p > 0.75 ? -lower_ndtri(1 - p) : sqrt2 * central_erfinv(2 * p - 1);
}

double erfinv(double y) {
  const double size = std::abs(y);
  return std::copysign(size <= 0.5 ? central_erfinv(size) : lower_ndtri((1 - size) / 2) / -sqrt2, y);
}

double erfcx(double x, int n) {
  if (x > (n == 0 ? 25 : 2)) return erfcx_backwards(x, n);
  double value = exp_of_square(x, 1) * std::erfc(x);
  double addend = -2 * inv_sqrtpi;
  for (int k = 1; k <= n; ++k) {
    const double next = 2 * x * value + addend;
    addend = 2 * k * value;
    value = next;
  }
  return value;
}

// Derivative n of I₀ is Σ central_share(k) xᵐ / m!, over the k for which m = 2k - n is not negative.
double i0(double x, int n) {
  const int least = (n + 1) / 2;
  return sum_of_series(central_share(least) * (n % 2 == 1 ? x : 1), [&](double i) {
    const double m = 2 * i + n % 2;
    return (least + i + 0.5) / (least + i + 1) * (x / (m + 1)) * (x / (m + 2));
  });
}

double i0e(double x, int n) { return scaled_bessel(0, x, n); }
double i1e(double x, int n) { return scaled_bessel(1, x, n); }

double sinc(double x, int n) {
  const double t = pi * x;
  if (std::abs(t) < n + 1) {
    // Derivative n of sin(t) / t is Σ ±tᵐ / (m! (m + n + 1)), over the m for which m + n is even.
    const double first = alternating((n + 1) / 2) * (n % 2 == 1 ? t / (n + 2) : 1.0 / (n + 1));
    return std::pow(pi, n) * sum_of_series(first, [&](double i) {
             const double m = 2 * i + n % 2;
             return -t * t * (m + n + 1) / ((m + 1) * (m + 2) * (m + n + 3));
           });
  }
  // Differentiating t s(t) = sin t gives t sₖ + k sₖ₋₁ = sin(t + kπ/2).
  double value = 0;
  for (int k = 0; k <= n; ++k) value = (sine_of_half_turns(x, k) - k * value) / t;
  return std::pow(pi, n) * value;
}

}  // namespace topcell::kernels::special
