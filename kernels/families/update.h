#pragma once

#include <topcell/dtype.h>

#include <cstdint>

namespace topcell::kernels {

/// Contiguous float32 or float64 weights and their gradient. An optimizer's state has the same dtype and count.
/// Each update stores 0 in place of a denormal state.
struct Weights {
  DType dtype;
  int64_t count;
  void* values;
  const void* gradient;
};

struct AdamStep {
  double lr;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  /// Whether the decay shrinks the weights (AdamW), or is added to the gradient.
  bool decoupled;
  /// The number of this step, from 1.
  int64_t step;
};

/// Updates the weights and the running means of the gradient and of its square, as `torch.optim.Adam` does.
/// A mean square that is out of range is stored as minus its root.
void adam_update(Weights weights, void* mean, void* mean_square, const AdamStep& step);

struct SgdStep {
  double lr;
  double momentum;
  double dampening;
  double weight_decay;
  bool nesterov;
  /// On the first step the velocity becomes the gradient, and is not read.
  bool first;
};

/// As `torch.optim.SGD`. Without momentum, `velocity` is not used and may be null.
void sgd_update(Weights weights, void* velocity, const SgdStep& step);

struct RmspropStep {
  double lr;
  double alpha;
  double eps;
  double weight_decay;
  double momentum;
  bool centered;
};

/// As `torch.optim.RMSprop`. `mean` is used only if centered, and `velocity` only with momentum.
/// Where the mean square is out of range, or a centered variance would cancel, it is stored as minus the deviation.
void rmsprop_update(Weights weights, void* mean_square, void* mean, void* velocity, const RmspropStep& step);

}  // namespace topcell::kernels
