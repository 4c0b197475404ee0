#pragma once

// The special functions of one number. Those that take an order `n` give their derivative of that order, since in a
// tail a derivative that is made from the function's values cancels.

namespace topcell::kernels::special {

/// The highest `n` that any function takes.
inline constexpr int highest_order = 200;

/// log |Γ(x)|
double lgamma(double x);
/// Of Γ′(x) / Γ(x).
double digamma(double x, int n);

/// The standard normal distribution function, and its logarithm.
double ndtr(double x);
double log_ndtr(double x);
/// The inverses of `ndtr` and `erf`.
double ndtri(double p);
double erfinv(double y);
/// Of e^(x²) erfc(x).
double erfcx(double x, int n);

/// Of the modified Bessel function I₀(x), whose first derivative is I₁(x).
double i0(double x, int n);
/// Of e^-|x| I₀(x) and e^-|x| I₁(x). At 0, a derivative that changes its sign there is 0.
double i0e(double x, int n);
double i1e(double x, int n);

/// Of sin(πx) / (πx).
double sinc(double x, int n);

}  // namespace topcell::kernels::special
