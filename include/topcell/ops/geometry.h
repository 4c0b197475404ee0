#pragma once

/// \file
/// Products of tensors, distances, and sampling at coordinates. They need a library built with `TOPCELL_SCIENCE`.

#include <topcell/ops/resizing.h>

namespace topcell {

/// The sum of a matrix's diagonal.
Tensor trace(Input input);
/// The cross product of the vectors of size 3 along `dim`. The operands have one rank, and broadcast.
Tensor cross(Input input, const Tensor& other, int64_t dim = -1);
/// The Kronecker product: a block `input[i] · other` in place of each element.
Tensor kron(Input input, const Tensor& other);
/// The sum of products over the last `dims` dimensions of `a` and the first of `b`.
Tensor tensordot(Input a, const Tensor& b, int64_t dims = 2);
/// The same over pairs of dimensions. The result has the other dimensions of `a`, and then those of `b`.
Tensor tensordot(Input a, const Tensor& b, const Ints& dims_a, const Ints& dims_b);

/// The `p`-norm of the difference of each pair of rows: [..., m, k] and [..., n, k] give [..., m, n].
Tensor cdist(Input x1, const Tensor& x2, double p = 2);

/// What `grid_sample` finds outside its input: zeros, the edge itself, or the mirror image.
enum class GridPadding : uint8_t { zeros, border, reflection };

/// For `grid_sample`.
struct GridSampleOptions {
  /// `nearest` or `bilinear`, or for images `bicubic`.
  Interpolation mode = Interpolation::bilinear;
  /// What lies beyond an edge.
  GridPadding padding_mode = GridPadding::zeros;
  /// Whether -1 and 1 are the centres of the corner pixels, and not their outer corners.
  bool align_corners = false;
};

/// Images or volumes [batch, channels, ...] at the points (x, y) or (x, y, z) of a grid [batch, ..., 2 or 3].
Tensor grid_sample(Input input, const Tensor& grid, GridSampleOptions options = {});

}  // namespace topcell
