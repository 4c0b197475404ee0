#include <topcell/creation.h>
#include <topcell/detail/tensors.h>
#include <topcell/ops.h>
#include <topcell/optim/clipping.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <cmath>

#include "nn/labels.h"
#include "nn/limits.h"

namespace topcell::optim {
namespace {

/// A 0-d `float64`.
Tensor joint_norm(const Gradients& gradients, double norm_type) {
  Tensors norms;
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Tensor& gradient = gradients.reached_values().begin()[i];
    // A source that is listed twice has one gradient.
    if (!gradient.defined() || gradient.numel() == 0 || gradients.find(gradients.sources()[i]) != i) continue;
    // The norm of halves would be coarse, and in `float16` soon infinite.
    const Tensor reals = is_complex(gradient.dtype()) ? abs(gradient) : gradient;
    norms.push_back(to(vector_norm(detail::widened(reals), norm_type), float64));
  }
  return norms.empty() ? scalar(0, {float64}) : vector_norm(stack(norms), norm_type);
}

double unrecorded_norm(const Gradients& gradients, double norm_type) {
  const Pause pause;
  return joint_norm(gradients, norm_type).item<double>();
}

/// Multiplies by `max_norm / (norm + eps)`. A derivative of the result must also pass through the norm.
void scale_to(Gradients& gradients, double max_norm, double norm, double eps, double norm_type) {
  const auto is_tracked = [](const Tensor& entry) { return entry.defined() && detail::needs_derivative(entry); };
  if (std::ranges::any_of(gradients.reached_values(), is_tracked)) {
    gradients *= max_norm / (joint_norm(gradients, norm_type) + eps);
  } else {
    gradients *= max_norm / (norm + eps);
  }
}

/// Finite gradients may have a norm that their dtype cannot hold. That of a small fraction of them it can.
double clip_beyond_range(Gradients& gradients, double max_norm, double norm_type) {
  constexpr double fraction = 0x1p-64;
  Gradients shrunk = gradients;
  shrunk *= fraction;
  const double shrunk_norm = unrecorded_norm(shrunk, norm_type);
  if (!(max_norm / shrunk_norm * fraction >= 1)) {
    scale_to(shrunk, max_norm, shrunk_norm, 0, norm_type);
    gradients = shrunk;
  }
  return shrunk_norm / fraction;
}

}  // namespace

double clip_grad_norm(Gradients& gradients, double max_norm, double norm_type) {
  const op::Call call("clip_grad_norm", Location{});
  nn::require_at_least(0, max_norm, "max_norm");
  if (!(norm_type > 0)) op::fail("norm_type must be positive, but is {}", norm_type);
  const double norm = unrecorded_norm(gradients, norm_type);
  if (std::isinf(norm)) return clip_beyond_range(gradients, max_norm, norm_type);
  constexpr double eps = 1e-6;
  if (!(max_norm / (norm + eps) >= 1)) scale_to(gradients, max_norm, norm, eps, norm_type);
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

Accumulator::Accumulator(const Tensors& parameters)
    : parameters_(parameters),
      weight_(scalar(0, {float64})),
      reached_(zeros(parameters.size(), {boolean})),
      sums_(parameters.size()) {}

const Tensor& Accumulator::sum_at(size_t parameter) const {
  Tensor& sum = sums_[parameter];
  // A sum of halves would soon be infinite, or stop growing.
  const DType dtype = detail::computed_as(parameters_[parameter].dtype());
  if (!sum.defined()) sum = zeros(parameters_[parameter].shape(), {dtype});
  if (sum.dtype() != dtype) sum = to(sum, dtype);
  return sum;
}

void Accumulator::add(const Gradients& gradients, double weight) {
  const op::Call call("Accumulator", Location{});
  nn::require_at_least(0, weight, "weight");
  if (weight == 0) return;  // the mean loss of no rows is NaN
  const Pause pause;
  const auto reached = reached_.write<bool>();
  std::vector<std::pair<size_t, Tensor>> totals;  // all are made first, so that a failure changes nothing
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor parameter = parameters_[i];
    if ((parameter.is_parameter() && !parameter.is_trainable()) || !gradients.reached(parameter)) continue;
    const Tensor gradient = detail::widened(gradients[parameter]);
    const Tensor term = weight == 1 ? gradient : gradient * weight;
    if (term.shape() != sum_at(i).shape())
      op::fail(ErrorKind::shape, "{} cannot be the gradient of {}", term, parameter);
    totals.emplace_back(i, reached[i] ? sums_[i] + term : term);
  }
  for (const auto& [i, total] : totals) {
    sums_[i].copy_from(total);
    reached[i] = true;
  }
  weight_.write<double>()[0] += weight;
}

Gradients Accumulator::take() {
  const op::Call call("Accumulator", Location{});
  const auto weight = weight_.item<double>();
  if (weight == 0) op::fail("nothing has been added");
  const Pause pause;
  Tensors means;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    means.push_back(reached_.data<bool>()[i] ? to(sum_at(i) / weight, parameters_[i].dtype()) : Tensor());
  }
  Gradients taken(parameters_, std::move(means));
  weight_.write<double>()[0] = 0;
  std::ranges::fill(reached_.write<bool>(), false);
  return taken;
}

NamedTensors Accumulator::state() const {
  const Pause pause;
  const Labels labels = labels_for(unique_names(parameters_));
  NamedTensors state{{"weight", weight_}};
  append_pieces(state, "reached", reached_, labels);
  for (size_t i = 0; i < parameters_.size(); ++i) state.push_back({labels[i] + ".sum", sum_at(i)});
  return state;
}

}  // namespace topcell::optim
