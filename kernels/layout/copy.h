#pragma once

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// out = in, broadcast and converted. Both may be strided; they do not overlap.
/// A float out of an integer's range saturates in int64 and wraps from there; NaN gives 0.
void copy(View out, View in);

/// Copies elements [begin, begin + count) of `in`, in the order of the contiguous `shape` that it broadcasts to.
void copy_range(void* out, const View& in, const View& shape, int64_t begin, int64_t count);
/// A shorter range of `in` would use only a part of each cache line that it reads, since `in` is transposed.
int64_t least_quick_range(const View& in);

}  // namespace topcell::kernels
