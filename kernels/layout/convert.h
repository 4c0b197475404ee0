#pragma once

#include "kernels/layout/map.h"

namespace topcell::kernels {

/// The loop that converts between two different dtypes, by the rules of `copy`.
MapLoop conversion_loop(DType to, DType from);

}  // namespace topcell::kernels
