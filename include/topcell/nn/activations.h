#pragma once

/// \file
/// Activations as layers. Each calls the op of its name.

#include <topcell/nn/module.h>
#include <topcell/ops/activations.h>
#include <topcell/ops/softmax.h>

namespace topcell::nn {

/// For `PReLU`.
struct PReLUOptions {
  double init = 0.25;             ///< What each slope starts as.
  DType dtype = default_dtype();  ///< Of the slopes.
};

/// A leaky rectifier whose slopes are learnt.
class PReLU : public Module {
 public:
  /// One slope for all, or one for each channel.
  explicit PReLU(int64_t num_parameters = 1, const PReLUOptions& options = {});
  /// Calls `prelu`.
  Tensor operator()(Input input) const { return prelu(input, weight); }

  const Tensor& weight;  ///< [num_parameters]
};

/// A rectifier that lets a small part of a negative input through.
class LeakyReLU : public Module {
 public:
  /// Keeps the op's argument.
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope_(negative_slope) {}
  /// Calls `leaky_relu`.
  Tensor operator()(Input input) const { return leaky_relu(input, negative_slope_); }

 private:
  double negative_slope_;
};

/// The exponential linear unit.
class ELU : public Module {
 public:
  /// Keeps the op's argument.
  explicit ELU(double alpha = 1) : alpha_(alpha) {}
  /// Calls `elu`.
  Tensor operator()(Input input) const { return elu(input, alpha_); }

 private:
  double alpha_;
};

/// Turns scores into probabilities, along one dimension.
class Softmax : public Module {
 public:
  /// Keeps the op's argument.
  explicit Softmax(int64_t dim) : dim_(dim) {}
  /// Calls `softmax`.
  Tensor operator()(Input input) const { return softmax(input, dim_); }

 private:
  int64_t dim_;
};

/// The logarithm of `Softmax`.
class LogSoftmax : public Module {
 public:
  /// Keeps the op's argument.
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}
  /// Calls `log_softmax`.
  Tensor operator()(Input input) const { return log_softmax(input, dim_); }

 private:
  int64_t dim_;
};

/// The continuously differentiable exponential linear unit.
class CELU : public Module {
 public:
  /// Keeps the op's argument.
  explicit CELU(double alpha = 1) : alpha_(alpha) {}
  /// Calls `celu`.
  Tensor operator()(Input input) const { return celu(input, alpha_); }

 private:
  double alpha_;
};

/// The gated linear unit, which halves a dimension.
class GLU : public Module {
 public:
  /// Keeps the op's argument.
  explicit GLU(int64_t dim = -1) : dim_(dim) {}
  /// Calls `glu`.
  Tensor operator()(Input input) const { return glu(input, dim_); }

 private:
  int64_t dim_;
};

/// Holds each element between two limits.
class Hardtanh : public Module {
 public:
  /// Keeps the op's arguments.
  explicit Hardtanh(double min_val = -1, double max_val = 1) : min_val_(min_val), max_val_(max_val) {}
  /// Calls `hardtanh`.
  Tensor operator()(Input input) const { return hardtanh(input, min_val_, max_val_); }

 private:
  double min_val_;
  double max_val_;
};

/// The rectified linear unit, held to at most 6.
struct ReLU6 : Module {
  /// Calls `relu6`.
  Tensor operator()(Input input) const { return relu6(input); }
};

/// The scaled exponential linear unit.
struct SELU : Module {
  /// Calls `selu`.
  Tensor operator()(Input input) const { return selu(input); }
};

/// The logarithm of the logistic function.
struct LogSigmoid : Module {
  /// Calls `logsigmoid`.
  Tensor operator()(Input input) const { return logsigmoid(input); }
};

/// The logistic function, in three straight pieces.
struct Hardsigmoid : Module {
  /// Calls `hardsigmoid`.
  Tensor operator()(Input input) const { return hardsigmoid(input); }
};

/// `SiLU` with a `Hardsigmoid` as its gate.
struct Hardswish : Module {
  /// Calls `hardswish`.
  Tensor operator()(Input input) const { return hardswish(input); }
};

/// `SiLU` with the hyperbolic tangent of `softplus` as its gate.
struct Mish : Module {
  /// Calls `mish`.
  Tensor operator()(Input input) const { return mish(input); }
};

/// A step from -1 to 1 that levels off more slowly than `Tanh`.
struct Softsign : Module {
  /// Calls `softsign`.
  Tensor operator()(Input input) const { return softsign(input); }
};

}  // namespace topcell::nn
