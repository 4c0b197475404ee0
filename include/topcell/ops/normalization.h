#pragma once

/// \file
/// Normalisation.
/// An op that is given a `weight` scales its normalised input by it, and one that is given a `bias` adds that.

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

/// For `instance_norm`.
struct InstanceNormOptions {
  /// Whether to use each sample's own statistics, and to move the running ones towards their mean.
  bool use_input_stats = true;
  /// How far they move.
  double momentum = 0.1;
  /// Added to the variance.
  double eps = 1e-5;
};

/// For `normalize`.
struct NormalizeOptions {
  double p = 2;        ///< The order of the norm.
  Ints dim = 1;        ///< The dimensions that it is taken over.
  double eps = 1e-12;  ///< The least divisor.
};

/// For `cosine_similarity`.
struct CosineSimilarityOptions {
  int64_t dim = 1;    ///< Along which the vectors lie.
  double eps = 1e-8;  ///< The least length that a vector is divided by.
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
/// The same over each channel of each sample. It writes the running statistics, if they are given and not used.
Tensor instance_norm(Input input, const Tensor& running_mean = {}, const Tensor& running_var = {},
                     const Tensor& weight = {}, const Tensor& bias = {}, InstanceNormOptions options = {});

/// `input` divided by its `vector_norm`.
Tensor normalize(Input input, const NormalizeOptions& options = {});
/// The cosine of the angle between vectors of `x1` and `x2`, which broadcast.
Tensor cosine_similarity(Input x1, const Tensor& x2, CosineSimilarityOptions options = {});

}  // namespace topcell
