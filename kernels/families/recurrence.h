#pragma once

#include "kernels/families/reduce.h"

namespace topcell::kernels {

/// Along each line, from its start or from its end: out[0] = first, and out[i + 1] = a[i] out[i] + b[i].
void recurrence(bool from_end, void* out, double first, const void* a, const void* b, Lines lines);

}  // namespace topcell::kernels
