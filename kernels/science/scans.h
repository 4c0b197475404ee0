#pragma once

#include "kernels/families/reduce.h"

namespace topcell::kernels {

/// For each element, the position of the last largest (or smallest) of its line so far; NaN wins.
void running_arg_extreme(bool largest, int64_t* out, const void* in, Lines lines);
/// log(cumsum(exp(in))) of floating lines.
void log_cumsum_exp(void* out, const void* in, Lines lines);

/// For each of `values`, the number of elements of its sequence that are less, or if `right` not greater. The values
/// are [sequences.outer, count], and `sequences.inner` is 1.
void search_sorted(bool right, int64_t* out, const void* sorted, Lines sequences, const void* values, int64_t count);

}  // namespace topcell::kernels
