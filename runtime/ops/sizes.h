#pragma once

// Shapes that composed ops work out without reading a size. Each is a 1-d `int64` tensor.

#include <topcell/tensor.h>

namespace topcell::op {

/// The sizes that two lists of sizes broadcast to.
Tensor broadcast_sizes(const Tensor& a, const Tensor& b);
/// Python's `x.shape[begin:end]`.
Tensor sizes_between(const Tensor& x, Integer begin, Integer end);
/// The shape of `x`, with one or several `sizes` in place of that of `dim`.
Tensor sizes_around(const Tensor& x, int dim, Integer sizes);

}  // namespace topcell::op
