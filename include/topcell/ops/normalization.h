#pragma once

/// \file
/// Normalisation.
/// Each scales its normalised input by `weight` and adds `bias`, if they are given.

#include <topcell/tensor.h>

#include <optional>

namespace topcell {

/// For `layer_norm` and `group_norm`.
struct NormOptions {
  /// Added to the variance.
  double eps = 1e-5;
};

/// For `rms_norm`.
struct RmsNormOptions {
  /// Added to the mean square. If left out: the machine epsilon of the input's dtype.
  std::optional<double> eps = {};
};

/// For `batch_norm`.
struct BatchNormOptions {
  /// Whether to use this batch's statistics, and to move the running ones towards them.
  bool training = false;
  /// How far they move.
  double momentum = 0.1;
  /// Added to the variance.
  double eps = 1e-5;
};

/// Mean 0 and variance 1 over the last dimensions, whose sizes are `normalized_shape`.
Tensor layer_norm(Input input, const Ints& normalized_shape, const Tensor& weight = {}, const Tensor& bias = {},
                  NormOptions options = {});
/// Mean square 1 over the last dimensions, whose sizes are `normalized_shape`.
Tensor rms_norm(Input input, const Ints& normalized_shape, const Tensor& weight = {}, RmsNormOptions options = {});
/// Mean 0 and variance 1 over each sample's groups of channels, for an input of shape [batch, channels, ...].
Tensor group_norm(Input input, Integer num_groups, const Tensor& weight = {}, const Tensor& bias = {},
                  NormOptions options = {});
/// The same over each channel of the whole batch. Training writes the running statistics, or does without them.
Tensor batch_norm(Input input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight = {},
                  const Tensor& bias = {}, BatchNormOptions options = {});

}  // namespace topcell
