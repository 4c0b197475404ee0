#pragma once

// Sources that meet in the elements of a vector. All is contiguous, and the caller has checked the index.

#include "kernels/families/gather.h"

namespace topcell::kernels {

/// out[index[i]] = max(out[index[i]], in[i]), or min. NaN wins.
void scatter_extremes(DType dtype, bool largest, void* out, const void* in, Positions index);

/// For each i, from the start or from the end: before[i] = state[index[i]]; state[index[i]] = a[i] before[i] + b[i].
void scatter_recurrence(DType dtype, bool from_end, void* state, void* before, const void* a, const void* b,
                        Positions index);

}  // namespace topcell::kernels
