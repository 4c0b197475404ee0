#include <topcell/creation.h>
#include <topcell/ops.h>
#include <topcell/optim/lbfgs.h>

#include <algorithm>
#include <cmath>
#include <ostream>
#include <unordered_set>

#include "nn/labels.h"
#include "nn/limits.h"
#include "nn/line_search.h"

namespace topcell::optim {
namespace {

constexpr int64_t probes_per_search = 25;

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }

double largest(const Tensor& vector) { return vector.numel() == 0 ? 0 : amax(abs(vector)).item<double>(); }

Tensor to_vector(const Tensors& tensors) {
  Tensors parts;
  for (const Tensor& tensor : tensors) {
    if (is_complex(tensor.dtype()))
      op::fail("takes no complex parameter, but one is {}; train its pairs of reals", tensor);
    parts.push_back(to(reshape(tensor, tensor.numel()), float64));
  }
  return clone(cat(parts));
}

/// The parts of `vector`, each in its parameter's shape and dtype.
Tensors values_for(const Tensors& parameters, const Tensor& vector) {
  Tensors values;
  int64_t start = 0;
  for (const Tensor& parameter : parameters) {
    values.push_back(to(reshape(narrow(vector, 0, start, parameter.numel()), parameter.shape()), parameter.dtype()));
    start += parameter.numel();
  }
  return values;
}

void assign(const Tensors& parameters, const Tensors& values) {
  for (size_t i = 0; i < parameters.size(); ++i) parameters[i].copy_from(values[i]);
}

Probe evaluate(const std::function<ValueAndGradients()>& objective, const Tensors& parameters) {
  const op::Call::Suspension users_code;
  const auto [value, gradients] = objective();
  const op::Call call("LBFGS", Location{});
  Tensors parts;
  for (const Tensor& parameter : parameters) {
    const Tensor gradient = gradients[parameter];
    if (gradient.shape() != parameter.shape())
      op::fail(ErrorKind::shape, "{} cannot be the gradient of {}", gradient, parameter);
    parts.push_back(gradient);
  }
  return {0, value.item<double>(), 0, to_vector(parts)};
}

/// Searches from the parameters' values and leaves them at the result.
Probe descend(const std::function<Probe()>& evaluate_here, const Tensors& parameters, const Tensor& direction,
              const Probe& start, double first_t, double resolution, int64_t budget) {
  const Tensor origin = to_vector(parameters);
  const Tensors at_origin = values_for(parameters, origin);  // so that going back takes no memory
  const auto probe = [&](double t) {
    assign(parameters, values_for(parameters, origin + t * direction));
    const Probe here = evaluate_here();
    return Probe{t, here.loss, dot(here.gradient, direction), here.gradient};
  };
  try {
    Probe found = search_line(probe, start, first_t, resolution, budget);
    assign(parameters, found.t == 0 ? at_origin : values_for(parameters, origin + found.t * direction));
    return found;
  } catch (...) {
    assign(parameters, at_origin);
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

LBFGS::LBFGS(const Tensors& parameters, const LBFGSOptions& options) : options_(options), moves_(scalar(0)) {
  const op::Call call("LBFGS", Location{});
  if (!(options.lr > 0)) op::fail("lr must be positive, but is {}", options.lr);
  nn::require_at_least(0, options.max_iter, "max_iter");
  nn::require_at_least(1, options.max_eval.value_or(1), "max_eval");
  nn::require_at_least(1, options.history_size, "history_size");
  std::unordered_set<uint64_t> seen;
  for (const Tensor& parameter : parameters) {
    if (!parameter.is_parameter()) op::fail("{} is not a parameter; make one with parameter()", parameter);
    if (seen.insert(parameter.id()).second) parameters_.push_back(parameter);
  }
}

/// The trainable parameters. A history of others is dropped.
const Tensors& LBFGS::follow_trainable() const {
  Tensors trained;
  for (const Tensor& parameter : parameters_) {
    if (parameter.is_trainable()) trained.push_back(parameter);
  }
  if (!std::ranges::equal(trained, trained_, {}, &Tensor::id, &Tensor::id)) {
    trained_ = trained;
    history_.clear();
    moves_.write<int64_t>()[0] = 0;
  }
  return trained_;
}

int64_t LBFGS::moves() const {
  const auto moves = moves_.item<int64_t>();
  if (moves < 0 || moves == INT64_MAX) op::fail("LBFGS: the state counts {} moves, which cannot be", moves);
  return moves;
}

const LBFGS::Secant& LBFGS::secant(int64_t move) const {
  const int64_t position = move % options_.history_size;
  while (std::ssize(history_) <= position) {
    int64_t size = 0;
    for (const Tensor& parameter : trained_) size += parameter.numel();
    history_.push_back({zeros(size, {float64}), zeros(size, {float64}), scalar(0, {float64})});
  }
  return history_[position];
}

NamedTensors LBFGS::state() const {
  const detail::Internal internal;
  const Labels labels = labels_for(unique_names(follow_trainable()));
  Ints sizes;
  for (const Tensor& parameter : trained_) sizes.push_back(parameter.numel());
  NamedTensors state{{"moves", moves_}};
  for (int64_t position = 0; position < options_.history_size; ++position) {
    const auto& [s, y, sy] = secant(position);
    const std::string prefix = op::to_text(position) + '.';
    append_pieces(state, prefix + "s", s, labels, sizes);
    append_pieces(state, prefix + "y", y, labels, sizes);
    state.push_back({prefix + "sy", sy});
  }
  return state;
}

/// The two-loop recursion for `-H · gradient`, where H starts as `(s·y / y·y) I` of the latest move.
Tensor LBFGS::direction(const Tensor& gradient) const {
  Tensor q = -gradient;
  const int64_t count = std::min(moves(), options_.history_size), oldest = moves() - count;
  if (count == 0) return q;
  std::vector<double> alpha(count);
  for (int64_t i = count; i-- > 0;) {
    const auto& [s, y, sy] = secant(oldest + i);
    alpha[i] = dot(s, q) / sy.item<double>();
    q -= alpha[i] * y;
  }
  const Secant& latest = secant(moves() - 1);
  q *= latest.sy.item<double>() / dot(latest.y, latest.y);
  for (int64_t i = 0; i < count; ++i) {
    const auto& [s, y, sy] = secant(oldest + i);
    q += (alpha[i] - dot(y, q) / sy.item<double>()) * s;
  }
  return q;
}

void LBFGS::remember(const Tensor& s, const Tensor& y) {
  // H stays positive definite only with positive curvature. The test is on an angle, so the loss's scale is irrelevant.
  const double sy = dot(s, y);
  if (!(sy > 1e-10 * std::sqrt(dot(s, s)) * std::sqrt(dot(y, y)))) return;
  const Secant& newest = secant(moves());
  newest.s.copy_from(s);
  newest.y.copy_from(y);
  newest.sy.write<double>()[0] = sy;
  ++moves_.write<int64_t>()[0];
}

LBFGSResult LBFGS::minimize(const std::function<ValueAndGradients()>& objective) {
  const Pause pause;
  const detail::Internal internal;
  const Tensors trained = follow_trainable();
  if (trained.empty()) op::fail("LBFGS: no parameter is trainable");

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
    const double first_t = options_.lr * (moves() == 0 ? std::min(1.0, 1 / sum(abs(d)).item<double>()) : 1);
    const double resolution = options_.tolerance_change / largest(d);
    const Probe start{0, here.loss, dot(here.gradient, d), here.gradient};
    const Probe next = descend(evaluate_here, trained, d, start, first_t, resolution, budget);
    if (next.t == 0) {
      if (result.evaluations == options_.max_eval) return stopped(Stop::max_eval);
      if (moves() == 0) return stopped(Stop::no_descent);
      moves_.write<int64_t>()[0] = 0;  // the curvature may be stale, so steepest descent gets a try
      continue;
    }
    ++result.iterations;
    remember(next.t * d, next.gradient - here.gradient);
    stalled = next.t <= resolution || here.loss - next.loss <= options_.tolerance_change;
    here = next;
  }
}

}  // namespace topcell::optim
