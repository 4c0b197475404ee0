#pragma once

/// \file
/// Copies of a tensor with some elements replaced. Where an element is replaced twice, the last source wins and alone
/// gets the gradient. `scatter_add` and `index_add` are in `gathers.h`.

#include <topcell/tensor.h>

namespace topcell {

/// A copy of `input` after `input[index[i][j]][j] = src[i][j]` for `dim` 0, and so on. `src` may be a number.
Tensor scatter(Input input, int64_t dim, const Tensor& index, Operand src);

/// How `scatter_reduce` combines the elements that meet. The `mean` of integers is rounded down.
enum class ScatterReduction : uint8_t { sum, prod, mean, amax, amin };

/// For `scatter_reduce`.
struct ScatterReduceOptions {
  bool include_self = true;  ///< Whether an element that the index names is combined with its sources.
};

/// `scatter`, where all the sources of an element are combined. Ties share the gradient.
Tensor scatter_reduce(Input input, int64_t dim, const Tensor& index, const Tensor& src, ScatterReduction reduce,
                      ScatterReduceOptions options = {});

/// A copy of `input` with entry `i` of `source` in place of entry `index[i]`, along `dim`.
Tensor index_copy(Input input, int64_t dim, const Tensor& index, const Tensor& source);
/// A copy of `input` with `value`, a number or 0-d, in the entries that `index` lists. They may count from the end.
Tensor index_fill(Input input, int64_t dim, const Tensor& index, Operand value);
/// A copy of `input` with the first elements of `source`, in their order, where `mask` is true. The two broadcast.
Tensor masked_scatter(Input input, const Tensor& mask, const Tensor& source);

}  // namespace topcell
