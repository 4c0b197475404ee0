#pragma once

// Layers without tensors. Each calls the op of its name. `Sequential` also takes plain functions, such as `tc::relu`.

#include <topcell/nn/module.h>
#include <topcell/ops/activations.h>
#include <topcell/ops/math.h>
#include <topcell/ops/pooling.h>
#include <topcell/ops/views.h>
#include <topcell/random.h>

namespace topcell::nn {

struct DropoutOptions {
  std::optional<Generator> generator = {};
};

/// `dropout` in training mode, and nothing otherwise.
class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5, DropoutOptions options = {});
  Tensor operator()(Input input) const;

 private:
  double p_;
  DropoutOptions options_;
};

class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(Ints kernel_size, MaxPoolOptions options = {})
      : kernel_size_(std::move(kernel_size)), options_(std::move(options)) {}
  Tensor operator()(Input input) const { return max_pool2d(input, kernel_size_, options_); }

 private:
  Ints kernel_size_;
  MaxPoolOptions options_;
};

class AvgPool2d : public Module {
 public:
  explicit AvgPool2d(Ints kernel_size, AvgPoolOptions options = {})
      : kernel_size_(std::move(kernel_size)), options_(std::move(options)) {}
  Tensor operator()(Input input) const { return avg_pool2d(input, kernel_size_, options_); }

 private:
  Ints kernel_size_;
  AvgPoolOptions options_;
};

class AdaptiveAvgPool2d : public Module {
 public:
  explicit AdaptiveAvgPool2d(Ints output_size) : output_size_(std::move(output_size)) {}
  Tensor operator()(Input input) const { return adaptive_avg_pool2d(input, output_size_); }

 private:
  Ints output_size_;
};

/// Unlike the op, it leaves the batch dimension alone by default.
class Flatten : public Module {
 public:
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1) : start_dim_(start_dim), end_dim_(end_dim) {}
  Tensor operator()(Input input) const { return flatten(input, start_dim_, end_dim_); }

 private:
  int64_t start_dim_;
  int64_t end_dim_;
};

class GELU : public Module {
 public:
  explicit GELU(GeluOptions options = {}) : options_(options) {}
  Tensor operator()(Input input) const { return gelu(input, options_); }

 private:
  GeluOptions options_;
};

struct ReLU : Module {
  Tensor operator()(Input input) const { return relu(input); }
};

struct SiLU : Module {
  Tensor operator()(Input input) const { return silu(input); }
};

struct Sigmoid : Module {
  Tensor operator()(Input input) const { return sigmoid(input); }
};

struct Tanh : Module {
  Tensor operator()(Input input) const { return tanh(input); }
};

}  // namespace topcell::nn
