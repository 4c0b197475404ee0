#pragma once

/// \file
/// Masks and bits. Operands broadcast, and their dtypes promote as in PyTorch.

#include <topcell/tensor.h>

namespace topcell {

/// True where an element is neither infinite nor NaN.
Tensor isfinite(Input input);
/// True where an element is infinite, of either sign.
Tensor isinf(Input input);
/// True where an element is NaN.
Tensor isnan(Input input);
/// True where an element's sign is negative, as that of -0.0 is.
Tensor signbit(Input input);

/// The bits that are set in both, of integers or booleans.
Tensor bitwise_and(Operand input, Operand other);
/// The bits that are set in either.
Tensor bitwise_or(Operand input, Operand other);
/// The bits that are set in just one.
Tensor bitwise_xor(Operand input, Operand other);
/// The bits that are not set.
Tensor bitwise_not(Input input);
/// The bits of an integer, moved up by `other` places. A count that is negative or too large moves them all out.
Tensor bitwise_left_shift(Operand input, Operand other);
/// The same downwards, where copies of the sign enter.
Tensor bitwise_right_shift(Operand input, Operand other);

/// True where both are non-zero.
Tensor logical_and(Operand input, Operand other);
/// True where either is non-zero.
Tensor logical_or(Operand input, Operand other);
/// True where just one is non-zero.
Tensor logical_xor(Operand input, Operand other);
/// True where an element is zero.
Tensor logical_not(Input input);

/// `input`, in its own dtype, with `value` where the `boolean` mask is true. `value` is a number or 0-d.
Tensor masked_fill(Input input, const Tensor& mask, Operand value);

///@{
/// The `bitwise_` ops. An assignment rebinds the handle.
inline Tensor operator&(Operand a, Operand b) { return bitwise_and(a, b); }
inline Tensor operator|(Operand a, Operand b) { return bitwise_or(a, b); }
inline Tensor operator^(Operand a, Operand b) { return bitwise_xor(a, b); }
inline Tensor operator~(Input a) { return bitwise_not(a); }
inline Tensor& operator&=(Tensor& a, Operand b) { return a = bitwise_and({detail::rebound(a, "&="), b.location()}, b); }
inline Tensor& operator|=(Tensor& a, Operand b) { return a = bitwise_or({detail::rebound(a, "|="), b.location()}, b); }
inline Tensor& operator^=(Tensor& a, Operand b) { return a = bitwise_xor({detail::rebound(a, "^="), b.location()}, b); }
///@}

///@{
/// The `logical_` ops. Both operands are always evaluated.
inline Tensor operator!(Input a) { return logical_not(a); }
inline Tensor operator&&(Input a, Input b) { return logical_and({*a, a.location()}, *b); }
inline Tensor operator||(Input a, Input b) { return logical_or({*a, a.location()}, *b); }
///@}

/// Whether the shapes and all the elements are equal. It is no op: no tape records it.
bool equal(Input input, const Tensor& other);

/// For `isclose` and `allclose`.
struct AllcloseOptions {
  double rtol = 1e-5;      ///< The tolerance relative to `other`.
  double atol = 1e-8;      ///< The absolute tolerance.
  bool equal_nan = false;  ///< Whether two NaNs are close.
};

/// True where `abs(input - other) <= atol + rtol * abs(other)`. An infinity is close only to itself.
Tensor isclose(Input input, const Tensor& other, AllcloseOptions options = {});
/// Whether `isclose` is true everywhere. No tape records it.
bool allclose(Input input, const Tensor& other, AllcloseOptions options = {});

}  // namespace topcell
