// A convolution takes the planes under its kernel as further channels of an image, so it holds its input once for each
// plane of the kernel. A pool reduces each plane, and then the depth.

#include "runtime/ops/volumes.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/resizing.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/sizes.h"
#include "runtime/ops/windows.h"

namespace topcell::op {
namespace {

/// An option that has one number for all three axes, or one each.
struct VolumeOption {
  VolumeOption(const Ints& numbers, const char* option) : plane(numbers) {
    per_axis(numbers, 3, 0, option);
    depth = static_cast<int>(numbers[0]);
    if (numbers.size() == 3) plane = {numbers[1], numbers[2]};
  }

  int depth;
  Ints plane;
};

/// The input of a convolution, with a batch.
Tensor batch_of_volumes(const Tensor& input, const Tensor& weight) {
  require(ErrorKind::shape, weight.rank() == 5, "the weight needs 5 dimensions");
  require_image_rank(input.rank(), 3);
  return input.rank() == 5 ? input : unsqueeze(input, 0);
}

/// For each window, channel and tap, the number of its plane in a sample of `channels` times `depth` planes.
Tensor planes_under(const Tensor& taps, const Tensor& channels, const Tensor& depth) {
  const Tensor first_planes = unsqueeze(arange(channels) * depth, 1);
  return unsqueeze(taps, 1) + first_planes;
}

/// `of_depths` pools an image whose height is the depth, and whose width holds a whole pooled plane.
template <class OfPlanes, class OfDepths>
Tensor pooled_in_turn(const Tensor& x, const OfPlanes& of_planes, const OfDepths& of_depths) {
  require_image_rank(x.rank(), 3);
  const Tensor volumes = provided(x, sizes_between(x, -4, max_rank) > 0, Demand::some_elements);
  const Tensor planes = of_planes(flatten(volumes, -4, -3));
  const Tensor pooled = of_depths(reshape(planes, {sizes_between(x, 0, -2), size_of(planes, {-2, -1})}));
  return reshape(pooled, {sizes_between(pooled, 0, -1), sizes_between(planes, -2, max_rank)});
}

}  // namespace

Tensor convolve_volumes(const Tensor& input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const VolumeOption stride(options.stride, "stride");
  const VolumeOption padding(options.padding, "padding");
  const VolumeOption dilation(options.dilation, "dilation");
  Tensor x = batch_of_volumes(input, weight);
  require(options.groups > 0, "groups must be positive");
  const Tensor channels = size_of(x, 1);
  x = provided(x, channels == size_of(weight, 1) * options.groups, Demand::matching_channels);
  const Tensor kernel = size_of(weight, 2);
  if (options.same_padding) {
    require(stride.depth == 1 && padding.depth == 0, "same_padding needs a stride of 1, and no other padding");
    const Tensor reach = (kernel - 1) * dilation.depth;
    const Tensor before = floor_divide(reach, 2);
    x = pad_along(x, 2, before, reach - before);
  } else if (padding.depth != 0) {
    x = pad_along(x, 2, padding.depth, padding.depth);
  }

  const Tensor depth = size_of(x, 2);
  const Tensor taps = window_taps(depth, kernel, stride.depth, dilation.depth);
  // [batch, windows, channels, taps, height, width]
  const Tensor stacks = select_entries(flatten(x, 1, 2), 1, planes_under(taps, channels, depth));
  const Tensor images = flatten(flatten(stacks, 2, 3), 0, 1);
  const Tensor planes = conv2d(images, flatten(weight, 1, 2), bias,
                               {stride.plane, padding.plane, dilation.plane, options.groups, options.same_padding});
  const Tensor y = contiguous(transpose(unflatten(planes, 0, sizes_between(stacks, 0, 2)), 1, 2));
  return input.rank() == 5 ? y : squeeze_dims(y, {1});
}

Tensor convolve_volumes_transposed(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                   const ConvTransposeOptions& options) {
  const VolumeOption stride(options.stride, "stride");
  const VolumeOption padding(options.padding, "padding");
  const VolumeOption extra(options.output_padding, "output_padding");
  const VolumeOption dilation(options.dilation, "dilation");
  require(extra.depth < std::max(stride.depth, dilation.depth),
          "output_padding must be less than the stride or the dilation");
  const Tensor x = batch_of_volumes(input, weight);
  const Tensor images = flatten(transpose(x, 1, 2), 0, 1);
  const Tensor planes = conv_transpose2d(images, flatten(weight, 1, 2), {},
                                         {stride.plane, padding.plane, extra.plane, options.groups, dilation.plane});

  const Tensor batch = size_of(x, 0);
  const Tensor windows = size_of(x, 2);
  const Tensor kernel = size_of(weight, 2);
  const Tensor channels = size_of(weight, 1) * options.groups;
  const Tensor plane = sizes_between(planes, 2, 4);
  const Tensor covered = (windows - 1) * stride.depth + (kernel - 1) * dilation.depth + 1;
  const Tensor depth = covered + extra.depth;
  const Tensor taps = window_taps(covered, kernel, stride.depth, dilation.depth);
  const Tensor stacks = reshape(planes, {batch, windows, channels, kernel, plane});
  const Tensor blank = expanded_zeros(x.dtype(), {batch, channels * depth, plane});
  const Tensor sums = update_entries(blank, 1, planes_under(taps, channels, depth), stacks, true);

  const Tensor kept = depth - int64_t{2} * padding.depth;
  const Tensor whole = provided(reshape(sums, {batch, channels, depth, plane}), kept > 0, Demand::some_result);
  Tensor y = narrow(whole, 2, padding.depth, kept);
  y = bias.defined() ? y + along_dim(bias, y, 1, Checked::bias) : contiguous(y);
  return input.rank() == 5 ? y : squeeze_dims(y, {1});
}

Tensor max_pool_volumes(const Tensor& input, const Ints& kernel_size, const MaxPoolOptions& options) {
  const VolumeOption kernel(kernel_size, "kernel_size");
  const VolumeOption stride(options.stride.empty() ? kernel_size : options.stride, "stride");
  const VolumeOption padding(options.padding, "padding");
  const VolumeOption dilation(options.dilation, "dilation");
  const MaxPoolOptions in_plane{stride.plane, padding.plane, dilation.plane, options.ceil_mode};
  const MaxPoolOptions in_depth{{stride.depth, 1}, {padding.depth, 0}, {dilation.depth, 1}, options.ceil_mode};
  return pooled_in_turn(
      input, [&](const Tensor& x) { return max_pool2d(x, kernel.plane, in_plane); },
      [&](const Tensor& x) { return max_pool2d(x, {kernel.depth, 1}, in_depth); });
}

Tensor average_pool_volumes(const Tensor& input, const Ints& kernel_size, const AvgPoolOptions& options) {
  if (!is_floating(input.dtype()) && input.dtype() != boolean) {
    // A mean of means may fall just short of a whole number, which must not be cut off to the one below.
    return to(round(average_pool_volumes(to(input, float64), kernel_size, options), 9), input.dtype());
  }
  const VolumeOption kernel(kernel_size, "kernel_size");
  const VolumeOption stride(options.stride.empty() ? kernel_size : options.stride, "stride");
  const VolumeOption padding(options.padding, "padding");
  const AvgPoolOptions in_plane{stride.plane, padding.plane, options.ceil_mode, options.count_include_pad};
  const AvgPoolOptions in_depth{{stride.depth, 1}, {padding.depth, 0}, options.ceil_mode, options.count_include_pad};
  return pooled_in_turn(
      input, [&](const Tensor& x) { return avg_pool2d(x, kernel.plane, in_plane); },
      [&](const Tensor& x) { return avg_pool2d(x, {kernel.depth, 1}, in_depth); });
}

Tensor adaptive_pool_volumes(const Tensor& input, const Sizes& output_size) {
  const auto size = [&](int axis) { return size_for_axis(output_size, 3, axis); };
  return pooled_in_turn(
      input, [&](const Tensor& x) { return adaptive_avg_pool2d(x, {size(1), size(2)}); },
      [&](const Tensor& x) { return adaptive_avg_pool2d(x, {size(0), size_of(x, -1)}); });
}

}  // namespace topcell::op
