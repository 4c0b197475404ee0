#pragma once

/// \file
/// Ops that pick elements by their order. Among equal elements the first comes first.

#include <topcell/tensor.h>

#include <optional>

namespace topcell {

/// Picked elements, and their `int64` positions along the dimension.
struct ValuesAndIndices {
  Tensor values;   ///< The elements.
  Tensor indices;  ///< Their positions.
};

/// The position of the largest element along `dim`, or with none in the flattened tensor. NaN wins.
Tensor argmax(Input input, std::optional<int64_t> dim = {}, bool keepdim = false);
/// The same for the smallest.
Tensor argmin(Input input, std::optional<int64_t> dim = {}, bool keepdim = false);

/// The largest of all the elements. Ties share the gradient. To compare two operands, use `maximum`.
Tensor max(Input input);
/// The same for the smallest.
Tensor min(Input input);
/// The elements that `argmax` picks, which get the whole gradient.
ValuesAndIndices max(Input input, detail::AnyInt dim, bool keepdim = false);
/// The same for `argmin`.
ValuesAndIndices min(Input input, detail::AnyInt dim, bool keepdim = false);

/// For `sort` and `argsort`.
struct SortOptions {
  bool descending = false;  ///< Whether the largest comes first.
};

/// A stable sort along `dim`, in which NaN is the largest.
ValuesAndIndices sort(Input input, int64_t dim = -1, SortOptions options = {});
/// The indices that `sort` gives.
Tensor argsort(Input input, int64_t dim = -1, SortOptions options = {});

/// For `topk`.
struct TopkOptions {
  bool largest = true;  ///< If false, it picks the smallest.
};

/// The `k` largest or smallest along `dim`, the most extreme first.
ValuesAndIndices topk(Input input, Integer k, int64_t dim = -1, TopkOptions options = {});

}  // namespace topcell
