#pragma once

/// \file
/// Layers without tensors. Each calls the op of its name. `Sequential` also takes plain functions, such as `tc::relu`.

#include <topcell/nn/module.h>
#include <topcell/ops/activations.h>
#include <topcell/ops/math.h>
#include <topcell/ops/pooling.h>
#include <topcell/ops/views.h>
#include <topcell/random.h>

namespace topcell::nn {

/// For `Dropout`.
struct DropoutOptions {
  std::optional<Generator> generator = {};  ///< If left out: the thread's default generator.
};

/// `dropout` in training mode, and nothing otherwise.
class Dropout : public Module {
 public:
  /// `p` is the chance that an element is dropped.
  explicit Dropout(double p = 0.5, DropoutOptions options = {});
  /// Gives the shape that it gets.
  Tensor operator()(Input input) const;

 private:
  double p_;
  DropoutOptions options_;
};

/// Each window's maximum.
class MaxPool2d : public Module {
 public:
  /// Keeps the op's arguments.
  explicit MaxPool2d(Ints kernel_size, MaxPoolOptions options = {})
      : kernel_size_(std::move(kernel_size)), options_(std::move(options)) {}
  /// Calls `max_pool2d`.
  Tensor operator()(Input input) const { return max_pool2d(input, kernel_size_, options_); }

 private:
  Ints kernel_size_;
  MaxPoolOptions options_;
};

/// Each window's mean.
class AvgPool2d : public Module {
 public:
  /// Keeps the op's arguments.
  explicit AvgPool2d(Ints kernel_size, AvgPoolOptions options = {})
      : kernel_size_(std::move(kernel_size)), options_(std::move(options)) {}
  /// Calls `avg_pool2d`.
  Tensor operator()(Input input) const { return avg_pool2d(input, kernel_size_, options_); }

 private:
  Ints kernel_size_;
  AvgPoolOptions options_;
};

/// Means that have a given height and width.
class AdaptiveAvgPool2d : public Module {
 public:
  /// Keeps the op's argument.
  explicit AdaptiveAvgPool2d(Ints output_size) : output_size_(std::move(output_size)) {}
  /// Calls `adaptive_avg_pool2d`.
  Tensor operator()(Input input) const { return adaptive_avg_pool2d(input, output_size_); }

 private:
  Ints output_size_;
};

/// Unlike the op, it leaves the batch dimension alone by default.
class Flatten : public Module {
 public:
  /// Keeps the op's arguments.
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1) : start_dim_(start_dim), end_dim_(end_dim) {}
  /// Calls `flatten`.
  Tensor operator()(Input input) const { return flatten(input, start_dim_, end_dim_); }

 private:
  int64_t start_dim_;
  int64_t end_dim_;
};

/// The Gaussian error linear unit.
class GELU : public Module {
 public:
  /// Keeps the op's options.
  explicit GELU(GeluOptions options = {}) : options_(options) {}
  /// Calls `gelu`.
  Tensor operator()(Input input) const { return gelu(input, options_); }

 private:
  GeluOptions options_;
};

/// The rectified linear unit.
struct ReLU : Module {
  /// Calls `relu`.
  Tensor operator()(Input input) const { return relu(input); }
};

/// The sigmoid linear unit.
struct SiLU : Module {
  /// Calls `silu`.
  Tensor operator()(Input input) const { return silu(input); }
};

/// The logistic function.
struct Sigmoid : Module {
  /// Calls `sigmoid`.
  Tensor operator()(Input input) const { return sigmoid(input); }
};

/// The hyperbolic tangent.
struct Tanh : Module {
  /// Calls `tanh`.
  Tensor operator()(Input input) const { return tanh(input); }
};

}  // namespace topcell::nn
