#pragma once

/// \file
/// Convolutions, and the windows that they read.
/// The input is [batch, channels, ...] or [channels, ...]. A list of options has one number for all axes, or one each.

#include <topcell/tensor.h>

namespace topcell {

/// For `conv1d`, `conv2d` and `conv3d`.
struct ConvOptions {
  /// The step between windows.
  Ints stride = 1;
  /// Zeros on both sides.
  Ints padding = 0;
  /// The step between a kernel's elements.
  Ints dilation = 1;
  /// The groups of channels that are convolved apart.
  int64_t groups = 1;
  /// In place of `padding`, and at stride 1: pads so that the result is as large as the input.
  bool same_padding = false;
};

/// For the transposed convolutions.
struct ConvTransposeOptions {
  /// The step between windows of the result.
  Ints stride = 1;
  /// How much is cut from both sides of the result.
  Ints padding = 0;
  /// How much is added to its far side; less than the stride or the dilation.
  Ints output_padding = 0;
  /// The groups of channels that are convolved apart.
  int64_t groups = 1;
  /// The step between a kernel's elements.
  Ints dilation = 1;
};

/// Cross-correlation with a `weight` of shape [out, in / groups, width], plus a `bias` of shape [out].
Tensor conv1d(Input input, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// The same with a `weight` of shape [out, in / groups, height, width].
Tensor conv2d(Input input, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// The same with a `weight` of shape [out, in / groups, depth, height, width].
Tensor conv3d(Input input, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
/// The transpose of `conv1d`, with a `weight` of shape [in, out / groups, width].
Tensor conv_transpose1d(Input input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
/// The transpose of `conv2d`, with a `weight` of shape [in, out / groups, height, width].
Tensor conv_transpose2d(Input input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
/// The transpose of `conv3d`, with a `weight` of shape [in, out / groups, depth, height, width].
Tensor conv_transpose3d(Input input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

/// For `unfold`.
struct UnfoldOptions {
  Ints dilation = 1;  ///< The step between a window's elements.
  Ints padding = 0;   ///< Zeros on both sides.
  Ints stride = 1;    ///< The step between windows.
};

/// Each window of an image as a column: [batch, channels · kernel height · kernel width, windows].
Tensor unfold(Input input, const Ints& kernel_size, const UnfoldOptions& options = {});

}  // namespace topcell
