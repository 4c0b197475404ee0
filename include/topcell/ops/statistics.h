#pragma once

/// \file
/// Order statistics, counts, and sums that skip NaN. They need a library built with `TOPCELL_SCIENCE`.

#include <topcell/ops/order.h>

#include <optional>

namespace topcell {

/// `sum`, with 0 in place of NaN.
Tensor nansum(Input input, const Ints& dims = {}, bool keepdim = false);
/// The `mean` of the elements that are not NaN.
Tensor nanmean(Input input, const Ints& dims = {}, bool keepdim = false);

/// The middle of all the elements, or the lower of two; NaN if one is. Ties share the gradient.
Tensor median(Input input);
/// The same along `dim`, where the element that is picked gets the whole gradient.
ValuesAndIndices median(Input input, detail::AnyInt dim, bool keepdim = false);

/// What `quantile` gives between two elements. `nearest` takes a half to the even position.
enum class QuantileInterpolation : uint8_t { linear, lower, higher, midpoint, nearest };

/// For `quantile`.
struct QuantileOptions {
  /// Whether the reduced dimensions stay, with size 1.
  bool keepdim = false;
  /// How a value is found between two elements.
  QuantileInterpolation interpolation = QuantileInterpolation::linear;
};

/// The value below which the share `q` of the elements lies, along `dim` or in all. A 1-d `q` adds a first dimension.
Tensor quantile(Input input, Operand q, std::optional<int64_t> dim = {}, QuantileOptions options = {});

/// How often each of 0, 1, 2... occurs in a vector of integers, or the sum of its `weights`: `minlength` bins or more.
Tensor bincount(Input input, const Tensor& weights = {}, Integer minlength = 0);

/// For `unique`.
struct UniqueOptions {
  bool return_inverse = false;  ///< Whether to find `inverse`.
  bool return_counts = false;   ///< Whether to find `counts`.
};

/// What `unique` gives. A member that was not asked for is undefined.
struct UniqueElements {
  Tensor values;   ///< In rising order. The gradient of each goes to its first occurrence.
  Tensor inverse;  ///< For each element of the input, its position among the values.
  Tensor counts;   ///< How often each value occurs.
};

/// The different elements. Each NaN differs from all others.
UniqueElements unique(Input input, UniqueOptions options = {});

/// For `searchsorted`.
struct SearchsortedOptions {
  bool right = false;  ///< Whether an element goes after those that equal it.
};

/// The position at which each element would enter a rising sequence: one for all, or one for each row of `input`.
Tensor searchsorted(Input sorted_sequence, Operand input, SearchsortedOptions options = {});

}  // namespace topcell
