#pragma once

#include <topcell/dtype.h>

#include "kernels/families/window.h"

namespace topcell::kernels {

/// A 2-D pooling in float32 or float64, from contiguous in[planes, height.input, width.input] to contiguous
/// out[planes, height.output, width.output]. Each function overwrites the whole of its results, which come first.
struct Pooling {
  DType dtype;
  int64_t planes;
  WindowAxis height;
  WindowAxis width;
};

/// Each window's maximum, and in `positions`, which is shaped like `out`, its `row * width.input + column`: that of the
/// last NaN, or else of the first maximum. A window that holds only padding gives -inf and the position -1.
/// A padded plane must have fewer than 2^31 elements.
void max_pool(const Pooling& shape, void* out, int32_t* positions, const void* in);

/// The gradient of `max_pool`: zeros, to which each `d_out` is added at its position. Positions outside the plane are
/// skipped.
void scatter_to_positions(const Pooling& shape, void* d_in, const void* d_out, const int32_t* positions);

/// The gradient of `scatter_to_positions`: `in` at each position, or 0 for a position outside the plane.
void gather_from_positions(const Pooling& shape, void* out, const void* in, const int32_t* positions);

/// Which elements an average takes, and what it divides by. Dilation is not read.
enum class Averaging {
  /// A window's elements, over their number (0 if there are none).
  without_padding,
  /// The same, but up to `padding` zeros on each side count too: PyTorch's `count_include_pad`.
  with_padding,
  /// Output o takes [floor(o * input / output), ceil((o + 1) * input / output)). Only an axis's two sizes are read.
  adaptive,
};

/// Each window's average.
void average_pool(const Pooling& shape, Averaging averaging, void* out, const void* in);

/// The gradient of `average_pool`, whose own gradient is `average_pool` again.
void average_pool_gradient(const Pooling& shape, Averaging averaging, void* d_in, const void* d_out);

}  // namespace topcell::kernels
