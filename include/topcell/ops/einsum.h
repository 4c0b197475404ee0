#pragma once

/// \file
/// Einstein's notation.

#include <topcell/tensor.h>

namespace topcell {
namespace detail {

/// An equation with the caller's file and line, which cannot follow a pack of operands.
struct Equation {
  template <std::convertible_to<std::string_view> Text>
  Equation(const Text& text, Location at = Location::here()) : text(text), at(at) {}

  std::string_view text;
  Location at;
};

}  // namespace detail

/// A sum of products in Einstein's notation, such as `"bij,bjk->bik"`. Up to 8 real operands are contracted in the
/// order that takes the fewest multiplications, and more in such groups from the left.
Tensor einsum(std::string_view equation, const Tensors& operands, Location at = Location::here());
/// The same for operands that are given one by one: `einsum("ij,jk", a, b)`.
template <std::convertible_to<Tensor>... More>
Tensor einsum(detail::Equation equation, const Tensor& first, const Tensor& second, const More&... more) {
  return einsum(equation.text, Tensors{first, second, more...}, equation.at);
}

}  // namespace topcell
