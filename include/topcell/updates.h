#pragma once

/// \file
/// The optimizers' arithmetic, which is PyTorch's. Each update overwrites `weights` and its state in one pass, and no
/// tape records it. All the tensors of a call have one shape, and one floating dtype. `step` counts from 1.
/// A mean square that would overflow or cancel is stored as minus its root, and a denormal state as 0.

#include <topcell/tensor.h>

#include <array>

namespace topcell {
namespace detail {

/// Throws whatever an update of `weights` by `gradient` would, and changes nothing. `rows` are as for
/// `sparse_adam_update`, or undefined.
void check_update(Input weights, const Tensor& gradient, const Tensor& rows = {});
/// `sgd_update` with neither momentum nor decay, of those rows alone.
void sgd_update_rows(Input weights, const Tensor& rows, const Tensor& gradient, double lr);

}  // namespace detail

/// For `optim::SGD` and `sgd_update`.
struct SGDOptions {
  double lr = 1e-3;         ///< The learning rate.
  double momentum = 0;      ///< The share of the last direction that is kept.
  double dampening = 0;     ///< The share of the gradient that is left out of the momentum.
  double weight_decay = 0;  ///< This times the weights is added to the gradient.
  bool nesterov = false;    ///< Whether it looks ahead along the momentum.
};

/// For `optim::Adam` and `adam_update`.
struct AdamOptions {
  double lr = 1e-3;                            ///< The learning rate.
  std::array<double, 2> betas = {0.9, 0.999};  ///< The decay of the gradient's mean, and of its square's.
  double eps = 1e-8;                           ///< Added to the divisor.
  double weight_decay = 0;                     ///< This times the weights is added to the gradient.
};

/// For `optim::AdamW` and `adamw_update`.
struct AdamWOptions {
  double lr = 1e-3;                            ///< The learning rate.
  std::array<double, 2> betas = {0.9, 0.999};  ///< The decay of the gradient's mean, and of its square's.
  double eps = 1e-8;                           ///< Added to the divisor.
  double weight_decay = 1e-2;                  ///< Each step takes `lr` times this share off the weights.
};

/// For `optim::SparseAdam` and `sparse_adam_update`.
struct SparseAdamOptions {
  double lr = 1e-3;                            ///< The learning rate.
  std::array<double, 2> betas = {0.9, 0.999};  ///< The decay of the gradient's mean, and of its square's.
  double eps = 1e-8;                           ///< Added to the divisor, before its bias is corrected.
};

/// For `optim::RMSprop` and `rmsprop_update`.
struct RMSpropOptions {
  double lr = 1e-2;         ///< The learning rate.
  double alpha = 0.99;      ///< The decay of the mean square.
  double eps = 1e-8;        ///< Added to the divisor.
  double weight_decay = 0;  ///< This times the weights is added to the gradient.
  double momentum = 0;      ///< The share of the last direction that is kept.
  bool centered = false;    ///< Whether it divides by the deviation from the mean.
};

/// Without momentum, `momentum_buffer` may be undefined.
void sgd_update(Input weights, const Tensor& gradient, const Tensor& momentum_buffer, int64_t step,
                const SGDOptions& options = {});
/// The decay is added to the gradient.
void adam_update(Input weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq, int64_t step,
                 const AdamOptions& options = {});
/// The decay shrinks the weights.
void adamw_update(Input weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq, int64_t step,
                  const AdamWOptions& options = {});
/// Updates only some rows of a matrix and of its state. `rows` lists them, rising, as contiguous `int64`, and
/// `gradient` has a row for each.
void sparse_adam_update(Input weights, const Tensor& rows, const Tensor& gradient, const Tensor& exp_avg,
                        const Tensor& exp_avg_sq, int64_t step, const SparseAdamOptions& options = {});
/// `momentum_buffer` may be undefined without momentum, and `grad_avg` unless centered.
void rmsprop_update(Input weights, const Tensor& gradient, const Tensor& square_avg, const Tensor& momentum_buffer,
                    const Tensor& grad_avg, const RMSpropOptions& options = {});

}  // namespace topcell
