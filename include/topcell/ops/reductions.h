#pragma once

/// \file
/// Reductions.
/// Each reduces over `dims`, or with none over all.

#include <topcell/tensor.h>

namespace topcell {

/// Whether every element is non-zero: `boolean`, but `uint8` for `uint8`.
Tensor all(Input input, const Ints& dims = {}, bool keepdim = false);
/// Whether some element is non-zero: `boolean`, but `uint8` for `uint8`.
Tensor any(Input input, const Ints& dims = {}, bool keepdim = false);
/// How many elements are not zero, as `int64`.
Tensor count_nonzero(Input input, const Ints& dims = {});

/// The largest element, or NaN if there is one. Ties share the gradient.
Tensor amax(Input input, const Ints& dims = {}, bool keepdim = false);
/// The smallest element, or NaN if there is one. Ties share the gradient.
Tensor amin(Input input, const Ints& dims = {}, bool keepdim = false);

/// The product. Integers and booleans give `int64`.
Tensor prod(Input input, const Ints& dims = {}, bool keepdim = false);
/// The running totals along `dim`. Integers and booleans give `int64`.
Tensor cumsum(Input input, int64_t dim);
/// The running products along `dim`. Integers and booleans give `int64`.
Tensor cumprod(Input input, int64_t dim);
/// `log(sum(exp(input)))`, without overflow.
Tensor logsumexp(Input input, const Ints& dims = {}, bool keepdim = false);

/// For `var` and `stddev`.
struct VarianceOptions {
  double correction = 1;  ///< 1 for a sample, and 0 for a whole population.
  bool keepdim = false;   ///< Whether the reduced dimensions stay, with size 1.
};

/// The sum of the squared distances from the mean, over their count less `correction`.
Tensor var(Input input, const Ints& dims = {}, VarianceOptions options = {});
/// The square root of `var`: PyTorch's `std`. Where it is 0, so is its gradient.
Tensor stddev(Input input, const Ints& dims = {}, VarianceOptions options = {});
/// `pow(sum(pow(abs(input), ord)), 1 / ord)`. The orders 0, 1, 2 and ±infinity are each an op of their own to a cell.
Tensor vector_norm(Input input, double ord = 2, const Ints& dims = {}, bool keepdim = false);

}  // namespace topcell
