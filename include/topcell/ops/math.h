#pragma once

/// \file
/// Elementwise functions. Operands broadcast and promote as in PyTorch; a real function of integers gives `float32`.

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

/// e to the power of `input`.
Tensor exp(Input input);
/// `exp(input) - 1`, accurate near 0.
Tensor expm1(Input input);
/// The natural logarithm.
Tensor log(Input input);
/// `log(1 + input)`, accurate near 0.
Tensor log1p(Input input);
/// The logarithm to base 2.
Tensor log2(Input input);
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

/// Rounds down.
Tensor floor(Input input);
/// Rounds up.
Tensor ceil(Input input);
/// Rounds to the nearest whole number, and a half to the even one.
Tensor round(Input input);
/// Rounds a floating tensor to a multiple of 10 to the power of `-decimals`.
Tensor round(Input input, int64_t decimals);
/// The quotient, rounded down. It has no gradient. An integer divisor of 0 is an error, and an overflow wraps.
Tensor floor_divide(Operand input, Operand other);
/// What `floor_divide` leaves, which has the sign of `other`.
Tensor remainder(Operand input, Operand other);

/// The larger, or NaN if either is. A tie shares the gradient.
Tensor maximum(Operand input, Operand other);
/// The smaller, or NaN if either is. A tie shares the gradient.
Tensor minimum(Operand input, Operand other);
/// `minimum(maximum(input, min), max)`, where `{}` is no limit. At a limit `input` gets the whole gradient.
Tensor clamp(Input input, const std::optional<Operand>& min, const std::optional<Operand>& max = {});

///@{
/// `remainder`. The assignment rebinds the handle.
inline Tensor operator%(Operand a, Operand b) { return remainder(a, b); }
inline Tensor& operator%=(Tensor& a, Operand b) { return a = remainder({detail::rebound(a, "%="), b.location()}, b); }
///@}

}  // namespace topcell
