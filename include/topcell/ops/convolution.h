#pragma once

/// \file
/// Convolutions.
/// The input is [batch, channels, ...] or [channels, ...]. A list of options has one number for all axes, or one each.

#include <topcell/tensor.h>

namespace topcell {

/// For `conv1d` and `conv2d`.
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

/// For `conv_transpose2d`.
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
/// The transpose of `conv2d`, with a `weight` of shape [in, out / groups, height, width].
Tensor conv_transpose2d(Input input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

}  // namespace topcell
