#pragma once

#include "kernels/families/reduce.h"

namespace topcell::kernels {

/// The positions of the first `count` elements of each line in a stable sort, as [outer, count, inner]. NaN is largest.
void arg_sort(bool descending, int64_t* out, const void* in, Lines lines, int64_t count);

}  // namespace topcell::kernels
