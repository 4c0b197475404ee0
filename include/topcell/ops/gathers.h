#pragma once

/// \file
/// Entries that a tensor picks. An index is `int64` or `int32`, and one that is negative or too large is an error.

#include <topcell/tensor.h>

#include <optional>

namespace topcell {

/// `result[i][j] = input[index[i][j]][j]` for `dim` 0, and so on.
Tensor gather(Input input, int64_t dim, const Tensor& index);
/// A copy of `input` after `input[index[i][j]][j] += src[i][j]` for `dim` 0, and so on.
Tensor scatter_add(Input input, int64_t dim, const Tensor& index, const Tensor& src);
/// The entries along `dim` that a 1-d `index` lists.
Tensor index_select(Input input, int64_t dim, const Tensor& index);
/// A copy of `input` with entry `i` of `source` added to entry `index[i]`, along `dim`.
Tensor index_add(Input input, int64_t dim, const Tensor& index, const Tensor& source);
/// `gather`, where the other dimensions broadcast and an index may count from the end. No `dim` flattens both.
Tensor take_along_dim(Input input, const Tensor& indices, std::optional<int64_t> dim = {});
/// Each entry along `dim`, or each element, `repeats` times in a row: one count for all, or a 1-d tensor with one each.
Tensor repeat_interleave(Input input, Integer repeats, std::optional<int64_t> dim = {});

/// The row of `weight` for each element of `input`.
Tensor embedding(Input input, const Tensor& weight);
/// The same, where row `padding_idx` gets no gradient. A negative one counts from the end.
Tensor embedding(Input input, const Tensor& weight, Integer padding_idx);
/// `int64`, with a new last dimension that is 1 at each element's class. -1 stands for the largest element plus one.
Tensor one_hot(Input input, Integer num_classes = -1);

/// The elements where `mask` is true, in one dimension. The two broadcast.
Tensor masked_select(Input input, const Tensor& mask);
/// The index of each element that is not zero, as `int64[count, rank]`.
Tensor nonzero(Input input);

}  // namespace topcell
