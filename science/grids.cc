// A sample is a weighted sum of the pixels around its point, its taps. They are found along each axis, and then
// combined.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/geometry.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/arguments.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/resizing.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/sizes.h"

namespace topcell {
namespace op {
namespace {

/// Each is [taps, batch, points], or broadcasts to that.
struct GridTaps {
  Tensor positions;
  Tensor is_inside;
  Tensor weights;
};

/// Takes a coordinate into [0, size - 1], unless there are zeros outside. As in PyTorch, it has no slope at either end.
Tensor within_edges(Tensor coordinate, const Tensor& size, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::zeros) return coordinate;
  const Tensor last = size - 1;
  if (options.padding_mode == GridPadding::reflection) {
    const double mirror = options.align_corners ? 0 : -0.5;
    const Tensor period = maximum(options.align_corners ? last : size, 1) * 2;
    const Tensor phase = abs(coordinate - mirror) % period;
    coordinate = minimum(phase, period - phase) + mirror;
  }
  const Tensor not_beyond = where(coordinate < last, coordinate, last);
  return where(coordinate > 0, not_beyond, 0);
}

/// For coordinates that are -1 and 1 at the ends of an axis of `length` pixels.
GridTaps taps_along_axis(const Tensor& normalized, const Tensor& length, const GridSampleOptions& options) {
  const Tensor size = to(length, normalized.dtype());
  const Tensor shifted = normalized + 1;
  Tensor coordinate = options.align_corners ? shifted * ((size - 1) / 2) : shifted * (size / 2) - 0.5;
  const bool cubic = options.mode == Interpolation::bicubic;
  if (!cubic) coordinate = within_edges(coordinate, size, options);

  Tensor pixels;
  Tensor weights;
  if (options.mode == Interpolation::nearest) {
    pixels = unsqueeze(round(detach(coordinate)), 0);
  } else {
    const Tensor below = floor(detach(coordinate));
    pixels = below + reshape(cubic ? arange(-1, 3) : arange(2), {-1, 1, 1});
    weights = stack(blending_weights(coordinate - below, cubic));
  }
  if (cubic) pixels = within_edges(pixels, size, options);
  const Tensor positions = to(pixels, int64);
  const Tensor is_inside = (pixels >= 0) & (positions < length);
  return {where(is_inside, positions, 0), is_inside, weights};
}

/// Each pair of a tap of `major` and one of `minor`, whose axis has `length` pixels.
GridTaps crossed_taps(const GridTaps& major, const GridTaps& minor, const Tensor& length) {
  const auto pairs = [](Tensor (*combine)(Operand, Operand), const Tensor& a, const Tensor& b) {
    return flatten(combine(unsqueeze(a, 1), b), 0, 1);
  };
  return {pairs(add, major.positions * length, minor.positions), pairs(bitwise_and, major.is_inside, minor.is_inside),
          major.weights.defined() ? pairs(mul, major.weights, minor.weights) : Tensor()};
}

/// Gives [channels, batch, points], for points of shape [batch, points, axes].
Tensor sampled_at(const Tensor& x, const Tensor& points, const GridSampleOptions& options) {
  // A point lists its coordinates from the last axis to the first.
  const auto along = [&](int dim) {
    return taps_along_axis(select(points, 2, x.rank() - 1 - dim), size_of(x, dim), options);
  };
  GridTaps taps = along(2);
  for (int dim = 3; dim < x.rank(); ++dim) {
    const GridTaps next = along(dim);
    taps = crossed_taps(taps, next, size_of(x, dim));
  }
  // A channel's row holds the pixels of the whole batch, after a zero that stands for all that lies outside.
  const Tensor planes = flatten(x, 2);
  const Tensor rows = pad_along(flatten(transpose(planes, 0, 1), 1), 1, 1, 0);
  const Tensor starts = unsqueeze(arange(size_of(x, 0)), 1) * size_of(planes, 2) + 1;
  const Tensor pixels = select_entries(rows, 1, where(taps.is_inside, taps.positions + starts, 0));
  return taps.weights.defined() ? sum(pixels * taps.weights, 1) : flatten(pixels, 0, 1);
}

constexpr std::string_view grid_padding_names[] = {"zeros", "border", "reflection"};

Tensors grid_sample_entry(const Arguments& a) {
  return grid_sample(a.tensor(0), a.tensor(1),
                     {mode_named<Interpolation>(a.text(2, "bilinear"), interpolation_names),
                      mode_named<GridPadding>(a.text(3, "zeros"), grid_padding_names), a.flag(4)});
}

}  // namespace
}  // namespace op

using namespace op;

Tensor grid_sample(Input input, const Tensor& grid, GridSampleOptions options) {
  return public_op("grid_sample", input, grid)
      .with(mode_name(options.mode, interpolation_names), mode_name(options.padding_mode, grid_padding_names),
            options.align_corners)
      .run([&] {
        const int axes = input->rank() - 2;
        require(ErrorKind::shape, (axes == 2 || axes == 3) && grid.rank() == input->rank(),
                "the input and the grid need 4 dimensions each, or 5");
        require_floating(input->dtype());
        require_same(input->dtype(), grid.dtype(), "the input and the grid");
        require(options.mode == Interpolation::nearest || options.mode == Interpolation::bilinear ||
                    (options.mode == Interpolation::bicubic && axes == 2),
                "the mode must be nearest or bilinear, or for images bicubic");
        const Tensor x = provided(input, sizes_between(input, 2, max_rank) > 0, Demand::some_elements);
        const Tensor fits = (size_of(grid, 0) == size_of(x, 0)) & (size_of(grid, -1) == axes);
        const Tensor points = flatten(provided(grid, fits, Demand::matching_grid), 1, -2);
        const Tensor samples = contiguous(transpose(sampled_at(x, points, options), 0, 1));
        return reshape(samples, {sizes_between(x, 0, 2), sizes_between(grid, 1, -1)});
      });
}

OpFamily grid_ops() {
  return {{{"grid_sample", "input, grid, mode, padding_mode, align_corners", grid_sample_entry}}, {}};
}

}  // namespace topcell
