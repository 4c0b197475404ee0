#include <topcell/ops.h>
#include <topcell/optim/lbfgs.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "nn/limits.h"
#include "nn/line_search.h"

namespace topcell::optim {
namespace {

constexpr int64_t probes_per_search = 25;

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }

double largest(const Tensor& vector) { return vector.numel() == 0 ? 0 : amax(abs(vector)).item<double>(); }

Tensor to_vector(const Tensors& tensors) {
  Tensors parts;
  for (const Tensor& tensor : tensors) parts.push_back(to(reshape(tensor, tensor.numel()), float64));
  return clone(cat(parts));
}

void assign(const Tensors& parameters, const Tensor& vector) {
  int64_t start = 0;
  for (const Tensor& parameter : parameters) {
    parameter.copy_from(reshape(narrow(vector, 0, start, parameter.numel()), parameter.shape()));
    start += parameter.numel();
  }
}

Probe evaluate(const std::function<ValueAndGradients()>& objective, const Tensors& parameters) {
  const auto [value, gradients] = objective();
  const op::Call call("LBFGS", Location{});
  Tensors parts;
  for (const Tensor& parameter : parameters) {
    const Tensor gradient = gradients[parameter];
    if (gradient.shape() != parameter.shape()) op::fail("{} cannot be the gradient of {}", gradient, parameter);
    parts.push_back(gradient);
  }
  return {0, value.item<double>(), 0, to_vector(parts)};
}

/// Searches from the parameters' values and leaves them at the result.
Probe descend(const std::function<Probe()>& evaluate_here, const Tensors& parameters, const Tensor& direction,
              const Probe& start, double first_t, double resolution, int64_t budget) {
  const Tensor origin = to_vector(parameters);
  const auto probe = [&](double t) {
    assign(parameters, origin + t * direction);
    const Probe here = evaluate_here();
    return Probe{t, here.loss, dot(here.gradient, direction), here.gradient};
  };
  try {
    Probe found = search_line(probe, start, first_t, resolution, budget);
    assign(parameters, found.t == 0 ? origin : origin + found.t * direction);
    return found;
  } catch (...) {
    assign(parameters, origin);
    throw;
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Stop stop) {
  switch (stop) {
    case Stop::small_gradient: return out << "the gradient is within tolerance";
    case Stop::small_change: return out << "the change is within tolerance";
    case Stop::max_iter: return out << "max_iter was reached";
    case Stop::max_eval: return out << "max_eval was reached";
    case Stop::no_descent: return out << "the line search found no lower loss";
    default: return out << "the loss or its gradient is not finite";
  }
}

LBFGS::LBFGS(const Tensors& parameters, const LBFGSOptions& options) : options_(options) {
  const op::Call call("LBFGS", Location{});
  if (!(options.lr > 0)) op::fail("lr must be positive, but is {}", options.lr);
  nn::require_at_least(0, options.max_iter, "max_iter");
  nn::require_at_least(1, options.max_eval.value_or(1), "max_eval");
  nn::require_at_least(1, options.history_size, "history_size");
  for (const Tensor& parameter : parameters) {
    if (!parameter.is_parameter()) op::fail("{} is not a parameter; make one with parameter()", parameter);
    if (std::ranges::count(parameters_, parameter.id(), &Tensor::id) == 0) parameters_.push_back(parameter);
  }
}

/// The two-loop recursion for `-H · gradient`, where H starts as `(s·y / y·y) I` of the latest move.
Tensor LBFGS::direction(const Tensor& gradient) const {
  Tensor q = -gradient;
  if (history_.empty()) return q;
  std::vector<double> alpha(history_.size());
  for (size_t i = history_.size(); i-- > 0;) {
    alpha[i] = dot(history_[i].s, q) / history_[i].sy;
    q -= alpha[i] * history_[i].y;
  }
  q *= history_.back().sy / dot(history_.back().y, history_.back().y);
  for (size_t i = 0; i < history_.size(); ++i) q += (alpha[i] - dot(history_[i].y, q) / history_[i].sy) * history_[i].s;
  return q;
}

void LBFGS::remember(const Tensor& s, const Tensor& y) {
  // H stays positive definite only with positive curvature. The test is on an angle, so the loss's scale is irrelevant.
  const double sy = dot(s, y);
  if (!(sy > 1e-10 * std::sqrt(dot(s, s)) * std::sqrt(dot(y, y)))) return;
  if (std::ssize(history_) == options_.history_size) history_.erase(history_.begin());
  history_.push_back({s, y, sy});
}

LBFGSResult LBFGS::minimize(const std::function<ValueAndGradients()>& objective) {
  const Pause pause;
  Tensors trained;
  for (const Tensor& parameter : parameters_) {
    if (parameter.is_trainable()) trained.push_back(parameter);
  }
  if (trained.empty()) op::fail("LBFGS: no parameter is trainable");
  if (!std::ranges::equal(trained, trained_, {}, &Tensor::id, &Tensor::id)) history_.clear();
  trained_ = trained;

  LBFGSResult result;
  const auto evaluate_here = [&] {
    ++result.evaluations;
    return evaluate(objective, trained);
  };
  Probe here = evaluate_here();
  const auto stopped = [&](Stop stop) { return LBFGSResult{here.loss, result.iterations, result.evaluations, stop}; };
  if (!std::isfinite(here.loss) || !std::isfinite(largest(here.gradient))) return stopped(Stop::not_finite);

  for (bool stalled = false;;) {
    const int64_t budget = std::min(probes_per_search, options_.max_eval.value_or(INT64_MAX) - result.evaluations);
    if (largest(here.gradient) <= options_.tolerance_grad) return stopped(Stop::small_gradient);
    if (stalled) return stopped(Stop::small_change);
    if (result.iterations == options_.max_iter) return stopped(Stop::max_iter);
    if (budget == 0) return stopped(Stop::max_eval);

    const Tensor d = direction(here.gradient);
    const double first_t = options_.lr * (history_.empty() ? std::min(1.0, 1 / sum(abs(d)).item<double>()) : 1);
    const double resolution = options_.tolerance_change / largest(d);
    const Probe start{0, here.loss, dot(here.gradient, d), here.gradient};
    const Probe next = descend(evaluate_here, trained, d, start, first_t, resolution, budget);
    if (next.t == 0) {
      if (result.evaluations == options_.max_eval) return stopped(Stop::max_eval);
      if (history_.empty()) return stopped(Stop::no_descent);
      history_.clear();  // the curvature may be stale, so steepest descent gets a try
      continue;
    }
    ++result.iterations;
    remember(next.t * d, next.gradient - here.gradient);
    stalled = next.t <= resolution || here.loss - next.loss <= options_.tolerance_change;
    here = next;
  }
}

}  // namespace topcell::optim
