#pragma once

/// \file
/// Softmax.

#include <topcell/tensor.h>

namespace topcell {

/// `exp(input) / sum(exp(input))` along `dim`, without overflow.
Tensor softmax(Input input, int64_t dim);
/// `input - log(sum(exp(input)))` along `dim`, without overflow.
Tensor log_softmax(Input input, int64_t dim);

}  // namespace topcell
