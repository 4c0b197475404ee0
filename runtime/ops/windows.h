#pragma once

// What convolutions and pools share. One axis runs as the width of two.

#include <topcell/detail/definition.h>

#include "kernels/families/window.h"

namespace topcell::op {

/// For the height and the width.
using Pair = std::array<int, 2>;

/// An option that has one number for all `axes`, or one each. A height that does not exist gets `neutral`.
Pair per_axis(const Ints& numbers, int axes, int neutral, const char* option);

/// The entry for `axis`, as 0-d, of an `output_size` that has one for all `axes`, or one each.
Tensor size_for_axis(const Sizes& output_size, int axes, int axis);

/// How a window moves. An axis is -2 for the height and -1 for the width.
struct Sliding {
  Pair stride{1, 1};
  Pair padding{0, 0};
  Pair dilation{1, 1};

  void attributes(Fields& f) { f("stride", stride)("padding", padding)("dilation", dilation); }
  void validate() const;
  /// From a window's first element to its last, less the padding on both sides.
  Size reach(int axis, Size kernel) const { return (kernel - 1) * dilation[axis + 2] - Size(padding[axis + 2]) * 2; }
  kernels::WindowAxis along(int axis, int64_t input, int64_t output, int64_t kernel) const {
    return {input, output, kernel, stride[axis + 2], padding[axis + 2], dilation[axis + 2]};
  }
};

/// Fails unless the input has channels, `axes` axes, and perhaps a batch.
void require_image_rank(int64_t rank, int axes);
/// The same, and that no axis is empty.
void require_image(const SizeList& input, int axes);

/// The positions that each window reads along an axis of that length, as `int64[windows, kernel]`.
Tensor window_taps(Integer length, Integer kernel, int stride, int dilation);

}  // namespace topcell::op
