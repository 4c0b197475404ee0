#pragma once

/// \file
/// Negative log-likelihoods of reals, counts and sequences. They need a library built with `TOPCELL_SCIENCE`.

#include <topcell/ops/losses.h>

namespace topcell {

/// For `gaussian_nll_loss`.
struct GaussianNllLossOptions {
  /// Whether to add the constant `log(2π) / 2`.
  bool full = false;
  /// The least variance. As in PyTorch, one below it gets the gradient that this one has.
  double eps = 1e-6;
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
};

/// `(log(var) + (input - target)² / var) / 2`. `var` broadcasts to the input, or lacks its last dimension.
Tensor gaussian_nll_loss(Input input, const Tensor& target, Operand var, GaussianNllLossOptions options = {});

/// For `poisson_nll_loss`.
struct PoissonNllLossOptions {
  /// Whether the input is the logarithm of the rate.
  bool log_input = true;
  /// Whether to add Stirling's approximation of `log(target!)`, where the target is above 1.
  bool full = false;
  /// Added to a rate before its logarithm is taken.
  double eps = 1e-8;
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
};

/// `rate - target · log(rate)`
Tensor poisson_nll_loss(Input input, const Tensor& target, PoissonNllLossOptions options = {});

/// For `ctc_loss`.
struct CtcLossOptions {
  /// The class that stands for no label.
  int64_t blank = 0;
  /// How the losses become one. A mean first divides each by its target's length.
  Reduction reduction = Reduction::mean;
  /// Whether a target that no alignment gives has a loss and a gradient of 0, and not infinity and NaN.
  bool zero_infinity = false;
};

/// Connectionist temporal classification of [frames, batch, classes], or of one sequence with no batch.
/// The targets are padded rows, or lie one after another in a vector.
Tensor ctc_loss(Input log_probs, const Tensor& targets, const Sizes& input_lengths, const Sizes& target_lengths,
                CtcLossOptions options = {});

}  // namespace topcell
