#pragma once

/// \file
/// Special functions of each element `x`. They and their derivatives keep their digits in the tails. Integers give
/// the default dtype.

#include <topcell/tensor.h>

namespace topcell {

/// The logarithm of the gamma function's magnitude.
Tensor lgamma(Input input);
/// The derivative of `lgamma`.
Tensor digamma(Input input);
/// Derivative number `n` of `digamma`, for `n` from 0 to 170.
Tensor polygamma(int64_t n, Input input);

/// `1 - erf(x)`
Tensor erfc(Input input);
/// `exp(x * x) * erfc(x)`
Tensor erfcx(Input input);
/// The inverse of `erf`.
Tensor erfinv(Input input);
/// The standard normal distribution function.
Tensor ndtr(Input input);
/// The logarithm of `ndtr`.
Tensor log_ndtr(Input input);
/// The inverse of `ndtr`.
Tensor ndtri(Input input);

/// The modified Bessel function of the first kind, of order 0.
Tensor i0(Input input);
/// `exp(-abs(x)) * i0(x)`
Tensor i0e(Input input);
/// The modified Bessel function of the first kind, of order 1.
Tensor i1(Input input);
/// `exp(-abs(x)) * i1(x)`
Tensor i1e(Input input);

/// `sin(πx) / (πx)`, and 1 at 0.
Tensor sinc(Input input);

}  // namespace topcell
