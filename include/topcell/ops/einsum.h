#pragma once

/// \file
/// Einstein's notation.

#include <topcell/tensor.h>

namespace topcell {

/// A sum of products in Einstein's notation, such as `"bij,bjk->bik"`. Operands are contracted from left to right.
Tensor einsum(std::string_view equation, const Tensors& operands, Location at = Location::here());

}  // namespace topcell
