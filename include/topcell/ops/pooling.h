#pragma once

/// \file
/// Pooling.
/// The input is [batch, channels, ...] or [channels, ...]. A list has one number for all axes, or one each.

#include <topcell/tensor.h>

namespace topcell {

/// For the max pools.
struct MaxPoolOptions {
  /// If left out: the kernel's size.
  Ints stride = {};
  /// At most half of the kernel's size.
  Ints padding = 0;
  /// The step between a window's elements.
  Ints dilation = 1;
  /// Whether a last window may reach beyond the padding.
  bool ceil_mode = false;
};

/// For the average pools.
struct AvgPoolOptions {
  /// If left out: the kernel's size.
  Ints stride = {};
  /// At most half of the kernel's size.
  Ints padding = 0;
  /// Whether a last window may reach beyond the padding.
  bool ceil_mode = false;
  /// Whether the padding counts, as zeros.
  bool count_include_pad = true;
};

///@{
/// Each window's maximum. Of equal ones, the first gets the gradient.
Tensor max_pool1d(Input input, const Ints& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(Input input, const Ints& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool3d(Input input, const Ints& kernel_size, const MaxPoolOptions& options = {});
///@}
///@{
/// Each window's mean.
Tensor avg_pool1d(Input input, const Ints& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(Input input, const Ints& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool3d(Input input, const Ints& kernel_size, const AvgPoolOptions& options = {});
///@}
///@{
/// The means of windows that are chosen to give these sizes.
Tensor adaptive_avg_pool1d(Input input, const Sizes& output_size);
Tensor adaptive_avg_pool2d(Input input, const Sizes& output_size);
Tensor adaptive_avg_pool3d(Input input, const Sizes& output_size);
///@}
/// The maxima of such windows.
Tensor adaptive_max_pool2d(Input input, const Sizes& output_size);

}  // namespace topcell
