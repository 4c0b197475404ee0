#pragma once

/// \file
/// Losses.

#include <topcell/tensor.h>

#include <optional>

namespace topcell {

/// How the losses of single elements become one. `batchmean`, for `kl_div` only, divides their sum by the first size.
enum class Reduction : uint8_t { none, mean, sum, batchmean };

/// For `mse_loss` and `l1_loss`.
struct LossOptions {
  Reduction reduction = Reduction::mean;  ///< How the losses become one.
};

/// For `nll_loss`.
struct NllLossOptions {
  /// A factor for each class. A mean divides by the sum of the targets' factors.
  Tensor weight = {};
  /// A target that adds nothing, and that a mean does not count.
  int64_t ignore_index = -100;
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
};

/// For `cross_entropy`.
struct CrossEntropyOptions {
  /// As for `nll_loss`.
  Tensor weight = {};
  /// As for `nll_loss`.
  int64_t ignore_index = -100;
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
  /// The share of each target that is spread over all classes. If given, even as 0, the loss takes more ops.
  std::optional<double> label_smoothing = {};
};

/// For `huber_loss`.
struct HuberLossOptions {
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
  /// The distance at which the loss turns from quadratic to linear.
  double delta = 1;
};

/// For `smooth_l1_loss`.
struct SmoothL1LossOptions {
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
  /// The distance at which the loss turns from quadratic to linear.
  double beta = 1;
};

/// For `kl_div`.
struct KlDivOptions {
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
  /// Whether the target holds logarithms, as the input does.
  bool log_target = false;
};

/// For `binary_cross_entropy` and `binary_cross_entropy_with_logits`.
struct BinaryCrossEntropyOptions {
  /// A factor that broadcasts to the input.
  Tensor weight = {};
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
  /// The same for the positive term alone, of logits only.
  Tensor pos_weight = {};
};

/// The loss of logits [classes] or [batch, classes, ...], against class indices or probabilities shaped like them.
Tensor cross_entropy(Input input, const Tensor& target, const CrossEntropyOptions& options = {});
/// The same for log-probabilities, against class indices.
Tensor nll_loss(Input input, const Tensor& target, const NllLossOptions& options = {});

/// `(input - target)²`
Tensor mse_loss(Input input, const Tensor& target, LossOptions options = {});
/// `|input - target|`
Tensor l1_loss(Input input, const Tensor& target, LossOptions options = {});
/// `d² / 2` where `d = |input - target|` is less than `delta`, and `delta · (d - delta / 2)` elsewhere.
Tensor huber_loss(Input input, const Tensor& target, HuberLossOptions options = {});
/// `huber_loss` divided by its `delta`, here `beta`. With a `beta` of 0 it is `l1_loss`.
Tensor smooth_l1_loss(Input input, const Tensor& target, SmoothL1LossOptions options = {});
/// `target · (log(target) - input)`, which is 0 where the target is.
Tensor kl_div(Input input, const Tensor& target, KlDivOptions options = {});
/// The cross entropy of probabilities against others of the same shape. Each logarithm is at least -100.
Tensor binary_cross_entropy(Input input, const Tensor& target, const BinaryCrossEntropyOptions& options = {});
/// The cross entropy of `sigmoid(input)` against probabilities of the same shape, without overflow.
Tensor binary_cross_entropy_with_logits(Input input, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});

}  // namespace topcell
