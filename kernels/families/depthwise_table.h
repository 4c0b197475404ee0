#pragma once

#include "kernels/families/convolution.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// For a convolution with one channel in each group, and a stride of 1 or 2 along its rows. See Note [Flat planes].
struct DepthwiseTable {
  decltype(&kernels::convolve) convolve;
  decltype(&convolve_transposed) transposed;
  /// An element that is not finite may be wrong.
  decltype(&convolve_weight_gradient) weight_gradient;
};

TOPCELL_DECLARE_WIDE(DepthwiseTable, depthwise);

}  // namespace topcell::kernels
