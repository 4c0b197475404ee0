#pragma once

#include <cstdint>

namespace topcell::kernels {

/// A window that slides along one axis: tap t of output o reads input `o * stride - padding + t * dilation`.
/// Both sizes are given, and need not agree: whatever lies outside the input is padding. That covers `ceil_mode`,
/// output padding and unequal padding. The default is an axis of size 1, for running 1-D as 2-D.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  /// At least 1, as are `stride` and `dilation`.
  int64_t kernel = 1;
  int64_t stride = 1;
  /// How much comes before the input's first element.
  int64_t padding = 0;
  int64_t dilation = 1;
};

}  // namespace topcell::kernels
