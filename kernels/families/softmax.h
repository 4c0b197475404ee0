#pragma once

#include "kernels/families/reduce.h"

namespace topcell::kernels {

// These work along each line of float32 or float64 memory. `out` may be one of the inputs.

/// exp(x) / sum(exp(x)). A line with a NaN or +inf gives NaN. So does one of -inf alone, unless `zero_if_masked`.
void softmax(void* out, const void* x, Lines lines, bool zero_if_masked = false);
/// x - log(sum(exp(x)))
void log_softmax(void* out, const void* x, Lines lines);
/// y (dy - sum(dy y)), where y is the result of `softmax`.
void softmax_backward(void* out, const void* dy, const void* y, Lines lines);
/// dy - exp(y) sum(dy), where y is the result of `log_softmax`.
void log_softmax_backward(void* out, const void* dy, const void* y, Lines lines);

}  // namespace topcell::kernels
