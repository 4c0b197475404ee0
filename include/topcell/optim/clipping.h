#pragma once

// What happens to gradients between the tape and the optimizer. Unreached entries stay unreached.

#include <topcell/gradients.h>

namespace topcell::optim {

/// Scales the gradients so that their norm, as one vector, is at most `max_norm`. Gives the norm that they had.
double clip_grad_norm(Gradients& gradients, double max_norm, double norm_type = 2);
/// Clamps each element to ±`clip_value`.
void clip_grad_value(Gradients& gradients, double clip_value);

/// Makes one large batch's gradients of several small ones'.
class Accumulator {
 public:
  /// For the gradients of a mean loss, `weight` is the number of rows.
  void add(const Gradients& gradients, double weight = 1);
  /// The weighted mean of what was added. It starts again from nothing.
  Gradients take();

 private:
  Gradients sum_;
  double weight_ = 0;
};

}  // namespace topcell::optim
