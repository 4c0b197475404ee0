#pragma once

/// \file
/// Einstein's notation.

#include <topcell/tensor.h>

namespace topcell {

/// A sum of products in Einstein's notation, such as `"bij,bjk->bik"`. Up to 8 real operands are contracted in the
/// order that takes the fewest multiplications, and more in such groups from the left.
Tensor einsum(std::string_view equation, const Tensors& operands, Location at = Location::here());

}  // namespace topcell
