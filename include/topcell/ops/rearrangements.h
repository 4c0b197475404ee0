#pragma once

/// \file
/// Ops that move, repeat or blank elements by their position. All but `diagonal` copy.

#include <topcell/tensor.h>

namespace topcell {

/// Reverses the order along `dims`.
Tensor flip(Input input, const Ints& dims);
/// Shifts along `dims`; what leaves one end enters at the other. With no `dims` it shifts the flattened elements.
Tensor roll(Input input, const Sizes& shifts, const Ints& dims = {});
/// Repeats the whole tensor `dims[i]` times along each of the last dimensions.
Tensor tile(Input input, const Sizes& dims);

/// A view without `dim1` and `dim2`, and with their diagonal last. A positive `offset` is above the main one.
Tensor diagonal(Input input, Integer offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Zeros with two new dimensions, `dim1` and `dim2`, whose diagonal holds the last dimension of `input`.
Tensor diag_embed(Input input, Integer offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);
/// `diag_embed` of a vector, or a copy of the `diagonal` of a matrix.
Tensor diag(Input input, Integer diagonal = 0);
/// Zeros above that diagonal of each matrix.
Tensor tril(Input input, Integer diagonal = 0);
/// Zeros below that diagonal of each matrix.
Tensor triu(Input input, Integer diagonal = 0);

/// [..., channels · r², height, width] -> [..., channels, height · r, width · r]
Tensor pixel_shuffle(Input input, int64_t upscale_factor);
/// The inverse of `pixel_shuffle`.
Tensor pixel_unshuffle(Input input, int64_t downscale_factor);

}  // namespace topcell
