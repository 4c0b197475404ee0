#pragma once

#include "kernels/families/reduce.h"

namespace topcell::kernels {

/// Copies `outer` contiguous matrices of `length` rows and `inner` columns, with zeros where column - row is below
/// `diagonal` (if `upper`) or above it.
void triangle(void* out, const void* in, Lines matrices, bool upper, int64_t diagonal);

}  // namespace topcell::kernels
