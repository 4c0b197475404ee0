#include <topcell/ops.h>
#include <topcell/optim/clipping.h>
#include <topcell/scopes.h>

#include <cmath>

#include "nn/limits.h"

namespace topcell::optim {
namespace {

double joint_norm(const Gradients& gradients, double norm_type) {
  const Pause pause;
  Tensors norms;
  for (const Tensor& gradient : gradients.reached_values()) {
    if (gradient.defined() && gradient.numel() > 0) norms.push_back(to(vector_norm(gradient, norm_type), float64));
  }
  return norms.empty() ? 0 : vector_norm(stack(norms), norm_type).item<double>();
}

}  // namespace

double clip_grad_norm(Gradients& gradients, double max_norm, double norm_type) {
  const op::Call call("clip_grad_norm", Location{});
  nn::require_at_least(0, max_norm, "max_norm");
  if (!(norm_type > 0)) op::fail("norm_type must be positive, but is {}", norm_type);
  const double norm = joint_norm(gradients, norm_type);
  const double factor = max_norm / (norm + 1e-6);
  if (!(factor >= 1)) gradients *= factor;
  return norm;
}

void clip_grad_value(Gradients& gradients, double clip_value) {
  const op::Call call("clip_grad_value", Location{});
  nn::require_at_least(0, clip_value, "clip_value");
  Tensors clipped;
  for (const Tensor& gradient : gradients.reached_values()) {
    clipped.push_back(gradient.defined() ? clamp(gradient, -clip_value, clip_value) : gradient);
  }
  gradients = Gradients(gradients.sources(), std::move(clipped));
}

void Accumulator::add(const Gradients& gradients, double weight) {
  const op::Call call("Accumulator", Location{});
  nn::require_at_least(0, weight, "weight");
  if (weight == 0) return;  // the mean loss of no rows is NaN
  sum_ += weight == 1 ? gradients : gradients * weight;
  weight_ += weight;
}

Gradients Accumulator::take() {
  const op::Call call("Accumulator", Location{});
  if (weight_ == 0) op::fail("nothing has been added");
  return std::exchange(sum_, {}) / std::exchange(weight_, 0);
}

}  // namespace topcell::optim
