#pragma once

#include <topcell/dtype.h>

#include "kernels/families/window.h"

namespace topcell::kernels {

/// A 2-D convolution with zero padding, in float32 or float64. All of its arrays are contiguous:
///   in      [batch, in_channels, height.input, width.input]
///   weight  [out_channels, in_channels / groups, height.kernel, width.kernel]
///   out     [batch, out_channels, height.output, width.output]
/// Each function overwrites the whole of its result, which comes first and overlaps no operand.
struct Convolution {
  DType dtype;
  int64_t batch;
  int64_t in_channels;
  int64_t out_channels;
  /// At least 1, and a divisor of both channel counts.
  int64_t groups;
  WindowAxis height;
  WindowAxis width;
};

/// `bias` is null or [out_channels].
void convolve(const Convolution& shape, void* out, const void* in, const void* weight, const void* bias);

/// The gradient of `in`, which is also the transposed convolution of `d_out`. `bias` is null or [in_channels].
void convolve_transposed(const Convolution& shape, void* d_in, const void* d_out, const void* weight, const void* bias);

/// The gradient of `weight`.
void convolve_weight_gradient(const Convolution& shape, void* d_weight, const void* d_out, const void* in);

}  // namespace topcell::kernels
