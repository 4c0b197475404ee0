#pragma once

// Draws that take an unknown count of random numbers. Each is a function of its parameters and of a seed of its own.
// A parameter outside its domain gives NaN.

#include <cstdint>

namespace topcell::kernels {

/// The logarithm of a draw from the gamma distribution of rate 1. The draw itself may be too small for a `double`.
double draw_log_gamma(uint64_t seed, double shape);
double draw_poisson(uint64_t seed, double rate);
double draw_binomial(uint64_t seed, double trials, double chance);

inline constexpr int highest_gamma_series_order = 15;
/// The series takes about z terms, and gives NaN beyond this.
inline constexpr double largest_gamma_series_point = 4000;

/// Derivative number `order` by a of Σ zᵏ / (a (a + 1) ... (a + k)), over k ≥ 0. The gamma distribution function is
/// that sum times z times the density.
double gamma_series(double a, double z, int order);

}  // namespace topcell::kernels
