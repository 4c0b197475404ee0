#pragma once

/// \file
/// Running results along a dimension, beyond `cumsum` and `cumprod`. They need a library built with `TOPCELL_SCIENCE`.

#include <topcell/ops/order.h>

namespace topcell {

/// The largest element so far, and its position. Of equal ones the last is picked, and NaN wins.
ValuesAndIndices cummax(Input input, int64_t dim);
/// The same for the smallest.
ValuesAndIndices cummin(Input input, int64_t dim);
/// `log(cumsum(exp(input)))`, without overflow.
Tensor logcumsumexp(Input input, int64_t dim);
/// Each entry less the one before it, `n` times over. For booleans: whether they differ.
Tensor diff(Input input, int64_t n = 1, int64_t dim = -1);

}  // namespace topcell
