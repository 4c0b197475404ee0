#pragma once

/// \file
/// What happens to gradients between the tape and the optimizer. Unreached entries stay unreached.

#include <topcell/gradients.h>
#include <topcell/state.h>

namespace topcell::optim {

/// Scales the gradients so that their norm, as one vector, is at most `max_norm`. Gives the norm that they had.
double clip_grad_norm(Gradients& gradients, double max_norm, double norm_type = 2);
/// Clamps each element to ±`clip_value`.
void clip_grad_value(Gradients& gradients, double clip_value);

/// Makes one large batch's gradients of several small ones'.
class Accumulator {
 public:
  /// For the gradients of these tensors. As in an optimizer, frozen ones are skipped and nothing is recorded.
  explicit Accumulator(const Tensors& parameters);
  /// Takes over the other's sums.
  Accumulator(Accumulator&&) = default;

  /// For the gradients of a mean loss, `weight` is the number of rows.
  void add(const Gradients& gradients, double weight = 1);
  /// The weighted mean of what was added. It starts again from nothing.
  Gradients take();
  /// `weight`; `reached`, with a flag for each parameter; and `P.sum` for parameter P.
  NamedTensors state() const;

 private:
  const Tensor& sum_at(size_t parameter) const;

  Tensors parameters_;
  Tensor weight_, reached_;
  mutable std::vector<Tensor> sums_;  // made when first needed
};

}  // namespace topcell::optim
