#pragma once

/// \file
/// Ops that rearrange dimensions. Their results share the input's storage; `reshape` and `flatten` copy if they must.

#include <topcell/tensor.h>

namespace topcell {

/// The shape as a 1-d `int64` tensor. Sizes that are read this way stay symbolic in a graph.
Tensor shape_of(Input input);
/// The size of a dimension as a 0-d `int64` tensor; for several, the product of their sizes; for none, of all.
Tensor size_of(Input input, const Ints& dims = {});

/// One size may be -1, for whatever is left.
Tensor reshape(Input input, const Sizes& shape);
/// Merges the dimensions from `start_dim` to `end_dim`.
Tensor flatten(Input input, int64_t start_dim = 0, int64_t end_dim = -1);
/// Cuts `dim` into dimensions of these sizes, of which one may be -1.
Tensor unflatten(Input input, int64_t dim, const Sizes& sizes);
/// Drops every dimension of size 1.
Tensor squeeze(Input input);
/// Drops those of `dims` that have size 1.
Tensor squeeze(Input input, const Ints& dims);
/// Inserts a dimension of size 1.
Tensor unsqueeze(Input input, int64_t dim);
/// Repeats dimensions of size 1 without copying; -1 keeps a size.
Tensor expand(Input input, const Sizes& shape);
/// Dimension `i` of the result is dimension `dims[i]` of `input`.
Tensor permute(Input input, const Ints& dims);
/// Swaps two dimensions; by default the last two.
Tensor transpose(Input input, int64_t dim0 = -2, int64_t dim1 = -1);
/// Moves each dimension of `source` to its position in `destination`. The others keep their order.
Tensor movedim(Input input, const Ints& source, const Ints& destination);

}  // namespace topcell
