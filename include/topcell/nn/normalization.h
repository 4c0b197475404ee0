#pragma once

// Each calls the op of its name. Weights start as ones, and biases as zeros.

#include <topcell/nn/module.h>

#include <optional>

namespace topcell::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  /// Whether there are parameters at all.
  bool elementwise_affine = true;
  bool bias = true;
  DType dtype = float32;
};

class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Ints& normalized_shape, const LayerNormOptions& options = {});
  Tensor operator()(Input input) const;

  const Tensor& weight;
  const Tensor& bias;

 private:
  Ints normalized_shape_;
  double eps_;
};

struct RMSNormOptions {
  /// If left out: the machine epsilon of the input's dtype.
  std::optional<double> eps = {};
  bool elementwise_affine = true;
  DType dtype = float32;
};

class RMSNorm : public Module {
 public:
  explicit RMSNorm(const Ints& normalized_shape, const RMSNormOptions& options = {});
  Tensor operator()(Input input) const;

  const Tensor& weight;

 private:
  Ints normalized_shape_;
  std::optional<double> eps_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
  DType dtype = float32;
};

class GroupNorm : public Module {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  Tensor operator()(Input input) const;

  const Tensor& weight;
  const Tensor& bias;

 private:
  int64_t num_groups_;
  double eps_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  /// If false, there are no buffers, and both modes use the batch's statistics.
  bool track_running_stats = true;
  DType dtype = float32;
};

/// In training mode it uses the batch's statistics and writes the running ones, which evaluation uses.
class BatchNorm : public Module {
 public:
  Tensor operator()(Input input) const;

  const Tensor& weight;
  const Tensor& bias;
  const Tensor& running_mean;
  const Tensor& running_var;
  const Tensor& num_batches_tracked;

 protected:
  BatchNorm(int axes, int64_t num_features, const BatchNormOptions& options);

 private:
  int axes_;
  BatchNormOptions options_;
};

/// For [batch, channels] or [batch, channels, length].
struct BatchNorm1d : BatchNorm {
  explicit BatchNorm1d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(1, num_features, options) {}
};

/// For [batch, channels, height, width].
struct BatchNorm2d : BatchNorm {
  explicit BatchNorm2d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(2, num_features, options) {}
};

}  // namespace topcell::nn
