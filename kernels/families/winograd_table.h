#pragma once

#include "kernels/families/convolution.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// Winograd's F(2 × 2, 3 × 3) for `float32`, where the stride and the dilation are 1. See Note [Winograd].
/// Each gives false if some element of its result is not finite, and may then be wrong in those.
struct WinogradTable {
  bool (*convolve)(const Convolution& shape, float* out, const float* in, const float* weight, const float* bias);
  bool (*transposed)(const Convolution& shape, float* d_in, const float* d_out, const float* weight, const float* bias);
  bool (*weight_gradient)(const Convolution& shape, float* d_weight, const float* d_out, const float* in);
};

TOPCELL_DECLARE_WIDE(WinogradTable, winograd);

}  // namespace topcell::kernels
