#pragma once

/// \file
/// Elementwise arithmetic and comparisons. Operands broadcast, and their dtypes promote as in PyTorch.

#include <topcell/tensor.h>

namespace topcell {

/// The sum.
Tensor add(Operand input, Operand other);
/// The difference.
Tensor sub(Operand input, Operand other);
/// The product.
Tensor mul(Operand input, Operand other);
/// True division: integers give the default dtype.
Tensor div(Operand input, Operand other);
/// The negative.
Tensor neg(Input input);

/// True where they are equal.
Tensor eq(Operand input, Operand other);
/// True where they differ.
Tensor ne(Operand input, Operand other);
/// True where `input` is less.
Tensor lt(Operand input, Operand other);
/// True where `input` is less or equal.
Tensor le(Operand input, Operand other);
/// True where `input` is greater.
Tensor gt(Operand input, Operand other);
/// True where `input` is greater or equal.
Tensor ge(Operand input, Operand other);

/// `condition ? input : other`, for a `boolean` condition.
Tensor where(Input condition, Operand input, Operand other);

///@{
/// The arithmetic and comparisons above, element by element.
inline Tensor operator+(Operand a, Operand b) { return add(a, b); }
inline Tensor operator-(Operand a, Operand b) { return sub(a, b); }
inline Tensor operator*(Operand a, Operand b) { return mul(a, b); }
inline Tensor operator/(Operand a, Operand b) { return div(a, b); }
inline Tensor operator-(Input a) { return neg(a); }
inline Tensor operator==(Operand a, Operand b) { return eq(a, b); }
inline Tensor operator!=(Operand a, Operand b) { return ne(a, b); }
inline Tensor operator<(Operand a, Operand b) { return lt(a, b); }
inline Tensor operator<=(Operand a, Operand b) { return le(a, b); }
inline Tensor operator>(Operand a, Operand b) { return gt(a, b); }
inline Tensor operator>=(Operand a, Operand b) { return ge(a, b); }
///@}

///@{
/// `a += b` means `a = a + b`: it rebinds the handle and writes nothing. So it refuses a parameter or a buffer.
inline Tensor& operator+=(Tensor& a, Operand b) { return a = add({detail::rebound(a, "+="), b.location()}, b); }
inline Tensor& operator-=(Tensor& a, Operand b) { return a = sub({detail::rebound(a, "-="), b.location()}, b); }
inline Tensor& operator*=(Tensor& a, Operand b) { return a = mul({detail::rebound(a, "*="), b.location()}, b); }
inline Tensor& operator/=(Tensor& a, Operand b) { return a = div({detail::rebound(a, "/="), b.location()}, b); }
///@}

}  // namespace topcell
