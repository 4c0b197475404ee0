#pragma once

/// \file
/// Normalisation layers.
/// Each calls the op of its name. Weights start as ones, and biases as zeros.

#include <topcell/nn/module.h>

#include <optional>

namespace topcell::nn {

/// For `LayerNorm`.
struct LayerNormOptions {
  /// Added to the variance.
  double eps = 1e-5;
  /// Whether there are parameters at all.
  bool elementwise_affine = true;
  /// Whether there are biases.
  bool bias = true;
  /// Of the parameters.
  DType dtype = default_dtype();
};

/// Mean 0 and variance 1 over the last dimensions.
class LayerNorm : public Module {
 public:
  /// For inputs that end in `normalized_shape`.
  explicit LayerNorm(const Ints& normalized_shape, const LayerNormOptions& options = {});
  /// For one size in braces, which could otherwise mean a copy of `LayerNorm(size)`.
  template <detail::WholeNumber T>
  explicit LayerNorm(const T (&size)[1], const LayerNormOptions& options = {}) : LayerNorm(Ints(size), options) {}
  /// Gives the shape that it gets.
  Tensor operator()(Input input) const;

  const Tensor& weight;  ///< Of `normalized_shape`.
  const Tensor& bias;    ///< Likewise.

 private:
  Ints normalized_shape_;
  double eps_;
};

/// For `RMSNorm`.
struct RMSNormOptions {
  /// If left out: the machine epsilon of the input's dtype.
  std::optional<double> eps = {};
  /// Whether there is a weight.
  bool elementwise_affine = true;
  /// Of the parameters.
  DType dtype = default_dtype();
};

/// Mean square 1 over the last dimensions.
class RMSNorm : public Module {
 public:
  /// For inputs that end in `normalized_shape`.
  explicit RMSNorm(const Ints& normalized_shape, const RMSNormOptions& options = {});
  /// For one size in braces, which could otherwise mean a copy of `RMSNorm(size)`.
  template <detail::WholeNumber T>
  explicit RMSNorm(const T (&size)[1], const RMSNormOptions& options = {}) : RMSNorm(Ints(size), options) {}
  /// Gives the shape that it gets.
  Tensor operator()(Input input) const;

  const Tensor& weight;  ///< Of `normalized_shape`.

 private:
  Ints normalized_shape_;
  std::optional<double> eps_;
};

/// For `GroupNorm`.
struct GroupNormOptions {
  double eps = 1e-5;              ///< Added to the variance.
  bool affine = true;             ///< Whether there are a weight and a bias.
  DType dtype = default_dtype();  ///< Of the parameters.
};

/// Mean 0 and variance 1 over each sample's groups of channels.
class GroupNorm : public Module {
 public:
  /// The groups share the channels equally.
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  /// Takes [batch, channels, ...].
  Tensor operator()(Input input) const;

  const Tensor& weight;  ///< [channels]
  const Tensor& bias;    ///< [channels]

 private:
  int64_t num_groups_;
  double eps_;
};

/// For `BatchNorm1d`, `BatchNorm2d` and `BatchNorm3d`.
struct BatchNormOptions {
  /// Added to the variance.
  double eps = 1e-5;
  /// How far the running statistics move towards a batch's.
  double momentum = 0.1;
  /// Whether there are a weight and a bias.
  bool affine = true;
  /// If false, there are no buffers, and both modes use the batch's statistics.
  bool track_running_stats = true;
  /// Of the parameters.
  DType dtype = default_dtype();
};

/// In training mode it uses the batch's statistics and writes the running ones, which evaluation uses.
class BatchNorm : public Module {
 public:
  /// Gives the shape that it gets.
  Tensor operator()(Input input) const;

  const Tensor& weight;               ///< [channels]
  const Tensor& bias;                 ///< [channels]
  const Tensor& running_mean;         ///< [channels], a buffer.
  const Tensor& running_var;          ///< [channels], a buffer.
  const Tensor& num_batches_tracked;  ///< The calls in training mode so far, as a 0-d buffer.

 protected:
  /// \private
  BatchNorm(int axes, int64_t num_features, const BatchNormOptions& options);

 private:
  int axes_;
  BatchNormOptions options_;
};

/// For [batch, channels] or [batch, channels, length].
struct BatchNorm1d : BatchNorm {
  /// For `num_features` channels.
  explicit BatchNorm1d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(1, num_features, options) {}
};

/// For [batch, channels, height, width].
struct BatchNorm2d : BatchNorm {
  /// For `num_features` channels.
  explicit BatchNorm2d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(2, num_features, options) {}
};

/// For [batch, channels, depth, height, width].
struct BatchNorm3d : BatchNorm {
  /// For `num_features` channels.
  explicit BatchNorm3d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(3, num_features, options) {}
};

/// For `InstanceNorm1d`, `InstanceNorm2d` and `InstanceNorm3d`.
struct InstanceNormOptions {
  /// Added to the variance.
  double eps = 1e-5;
  /// How far the running statistics move towards a batch's.
  double momentum = 0.1;
  /// Whether there are a weight and a bias.
  bool affine = false;
  /// Whether there are buffers, which training writes and evaluation uses.
  bool track_running_stats = false;
  /// Of the parameters.
  DType dtype = default_dtype();
};

/// Mean 0 and variance 1 over each channel of each sample.
class InstanceNorm : public Module {
 public:
  /// Takes [batch, channels, ...] or [channels, ...].
  Tensor operator()(Input input) const;

  const Tensor& weight;        ///< [channels]
  const Tensor& bias;          ///< [channels]
  const Tensor& running_mean;  ///< [channels], a buffer.
  const Tensor& running_var;   ///< [channels], a buffer.

 protected:
  /// \private
  InstanceNorm(int axes, int64_t num_features, const InstanceNormOptions& options);

 private:
  int axes_;
  InstanceNormOptions options_;
};

/// For [batch, channels, length].
struct InstanceNorm1d : InstanceNorm {
  /// For `num_features` channels.
  explicit InstanceNorm1d(int64_t num_features, const InstanceNormOptions& options = {})
      : InstanceNorm(1, num_features, options) {}
};

/// For [batch, channels, height, width].
struct InstanceNorm2d : InstanceNorm {
  /// For `num_features` channels.
  explicit InstanceNorm2d(int64_t num_features, const InstanceNormOptions& options = {})
      : InstanceNorm(2, num_features, options) {}
};

/// For [batch, channels, depth, height, width].
struct InstanceNorm3d : InstanceNorm {
  /// For `num_features` channels.
  explicit InstanceNorm3d(int64_t num_features, const InstanceNormOptions& options = {})
      : InstanceNorm(3, num_features, options) {}
};

}  // namespace topcell::nn
