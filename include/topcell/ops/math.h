#pragma once

/// \file
/// Elementwise functions. Operands broadcast and promote as in PyTorch.
/// A real function of integers gives the default dtype.

#include <topcell/tensor.h>

#include <optional>

namespace topcell {

/// The magnitude. Its gradient at 0 is 0.
Tensor abs(Input input);
/// -1, 0 or 1; 0 for NaN.
Tensor sign(Input input);
/// `input * input`
Tensor square(Input input);
/// `1 / input`
Tensor reciprocal(Input input);
/// The square root.
Tensor sqrt(Input input);
/// `1 / sqrt(input)`
Tensor rsqrt(Input input);
/// `input` to the power of `other`.
Tensor pow(Operand input, Operand other);
/// `sqrt(input * input + other * other)`, without overflow.
Tensor hypot(Operand input, Operand other);

/// e to the power of `input`.
Tensor exp(Input input);
/// 2 to the power of `input`.
Tensor exp2(Input input);
/// `exp(input) - 1`, accurate near 0.
Tensor expm1(Input input);
/// The natural logarithm.
Tensor log(Input input);
/// `log(1 + input)`, accurate near 0.
Tensor log1p(Input input);
/// The logarithm to base 2.
Tensor log2(Input input);
/// The logarithm to base 10.
Tensor log10(Input input);
/// `log(exp(input) + exp(other))`, without overflow.
Tensor logaddexp(Operand input, Operand other);
/// `log(input / (1 - input))`, the inverse of `sigmoid`. With `eps`, the input is first clamped to [eps, 1 - eps].
Tensor logit(Input input, std::optional<double> eps = {});
/// `input * log(other)`, but 0 where `input` is 0 and `other` is not NaN.
Tensor xlogy(Operand input, Operand other);
/// The same with `log1p`.
Tensor xlog1py(Operand input, Operand other);
/// The error function.
Tensor erf(Input input);

/// The sine, of radians.
Tensor sin(Input input);
/// The cosine, of radians.
Tensor cos(Input input);
/// The tangent, of radians.
Tensor tan(Input input);
/// The inverse sine, in [-π/2, π/2].
Tensor asin(Input input);
/// The inverse cosine, in [0, π].
Tensor acos(Input input);
/// The inverse tangent, in [-π/2, π/2].
Tensor atan(Input input);
/// The angle of the point (`other`, `input`), in [-π, π].
Tensor atan2(Operand input, Operand other);
/// The hyperbolic sine.
Tensor sinh(Input input);
/// The hyperbolic cosine.
Tensor cosh(Input input);
/// The hyperbolic tangent.
Tensor tanh(Input input);
/// The inverse hyperbolic sine.
Tensor asinh(Input input);
/// The inverse hyperbolic cosine, which is not negative.
Tensor acosh(Input input);
/// The inverse hyperbolic tangent.
Tensor atanh(Input input);

/// Rounds down.
Tensor floor(Input input);
/// Rounds up.
Tensor ceil(Input input);
/// Rounds towards 0.
Tensor trunc(Input input);
/// `input - trunc(input)`, of a floating tensor.
Tensor frac(Input input);
/// Rounds to the nearest whole number, and a half to the even one.
Tensor round(Input input);
/// Rounds a floating tensor to a multiple of 10 to the power of `-decimals`.
Tensor round(Input input, int64_t decimals);
/// The quotient, rounded down. It has no gradient. An integer divisor of 0 is an error, and an overflow wraps.
Tensor floor_divide(Operand input, Operand other);
/// What `floor_divide` leaves, which has the sign of `other`.
Tensor remainder(Operand input, Operand other);
/// What a quotient that is rounded towards 0 leaves, which has the sign of `input`.
Tensor fmod(Operand input, Operand other);
/// The magnitude of `input` with the sign of `other`.
Tensor copysign(Operand input, Operand other);

/// The larger, or NaN if either is. A tie shares the gradient.
Tensor maximum(Operand input, Operand other);
/// The smaller, or NaN if either is. A tie shares the gradient.
Tensor minimum(Operand input, Operand other);
/// The larger, or the one that is not NaN. At a tie `input` gets the whole gradient.
Tensor fmax(Operand input, Operand other);
/// The same for the smaller.
Tensor fmin(Operand input, Operand other);
/// `minimum(maximum(input, min), max)`, where `{}` is no limit. At a limit `input` gets the whole gradient.
Tensor clamp(Input input, const std::optional<Operand>& min, const std::optional<Operand>& max = {});
/// `input + weight * (end - input)`, which is exactly `end` at a weight of 1.
Tensor lerp(Input input, const Tensor& end, Operand weight);

/// For `nan_to_num`.
struct NanToNumOptions {
  double nan = 0;                     ///< What replaces NaN.
  std::optional<double> posinf = {};  ///< What replaces infinity. If left out: the dtype's largest number.
  std::optional<double> neginf = {};  ///< What replaces minus infinity. If left out: the dtype's lowest number.
};

/// Replaces the elements that are not finite, which get no gradient.
Tensor nan_to_num(Input input, const NanToNumOptions& options = {});

///@{
/// `remainder`. The assignment rebinds the handle.
inline Tensor operator%(Operand a, Operand b) { return remainder(a, b); }
inline Tensor& operator%=(Tensor& a, Operand b) { return a = remainder({detail::rebound(a, "%="), b.location()}, b); }
///@}

}  // namespace topcell
