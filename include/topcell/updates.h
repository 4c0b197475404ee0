#pragma once

// The optimizers' arithmetic, which is PyTorch's. Each update overwrites `weights` and its state in one pass, and no
// tape records it. All the tensors of a call have one shape, and are float32 or float64 alike. `step` counts from 1.

#include <topcell/tensor.h>

#include <array>

namespace topcell {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

/// Throws whatever an update of `weights` by `gradient` would, and changes nothing.
void check_update(Input weights, const Tensor& gradient);

/// Without momentum, `momentum_buffer` may be undefined.
void sgd_update(Input weights, const Tensor& gradient, const Tensor& momentum_buffer, int64_t step,
                const SGDOptions& options = {});
/// The decay is added to the gradient.
void adam_update(Input weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq, int64_t step,
                 const AdamOptions& options = {});
/// The decay shrinks the weights.
void adamw_update(Input weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq, int64_t step,
                  const AdamWOptions& options = {});
/// `momentum_buffer` may be undefined without momentum, and `grad_avg` unless centered.
void rmsprop_update(Input weights, const Tensor& gradient, const Tensor& square_avg, const Tensor& momentum_buffer,
                    const Tensor& grad_avg, const RMSpropOptions& options = {});

}  // namespace topcell
