#include <topcell/creation.h>
#include <topcell/optim/schedules.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nn/limits.h"

namespace topcell::optim {

using nn::require_at_least;

Curve step_lr(int64_t step_size, double gamma) {
  const op::Call call("step_lr", Location{});
  require_at_least(1, step_size, "step_size");
  require_at_least(0, gamma, "gamma");
  return [=](double initial_lr, int64_t step) {
    const int64_t decays = step / step_size;
    return initial_lr * std::pow(gamma, decays);
  };
}

Curve cosine_lr(int64_t t_max, double eta_min) {
  const op::Call call("cosine_lr", Location{});
  require_at_least(1, t_max, "t_max");
  require_at_least(0, eta_min, "eta_min");
  return [=](double initial_lr, int64_t step) {
    return eta_min + (initial_lr - eta_min) * (1 + std::cos(std::numbers::pi * step / t_max)) / 2;
  };
}

Curve warmup_lr(int64_t steps, Curve then) {
  const op::Call call("warmup_lr", Location{});
  require_at_least(0, steps, "steps");
  return [steps, then = std::move(then)](double initial_lr, int64_t step) {
    if (step < steps) return initial_lr * (step + 1) / steps;
    return then ? then(initial_lr, step - steps) : initial_lr;
  };
}

Schedule::Schedule(Optimizer& optimizer, Curve curve)
    : optimizer_(optimizer),
      curve_(std::move(curve)),
      step_(scalar(0)),
      initial_lr_(zeros(optimizer.group_count(), {float64})) {
  if (!curve_) op::fail("Schedule: the curve is empty");
  for (size_t group = 0; group < optimizer.group_count(); ++group) {
    initial_lr_.write<double>()[group] = optimizer.lr(group);
  }
  apply(0);
}

void Schedule::apply(int64_t step) {
  if (optimizer_.group_count() != static_cast<size_t>(initial_lr_.numel())) {
    op::fail("Schedule: the optimizer has gained a group; add all groups before making the schedule");
  }
  for (size_t group = 0; group < optimizer_.group_count(); ++group) {
    optimizer_.set_lr(group, curve_(initial_lr_.data<double>()[group], step));
  }
  step_.write<int64_t>()[0] = step;
}

void Schedule::step() { apply(step_.item<int64_t>() + 1); }

NamedTensors Schedule::state() const { return {{"step", step_}, {"initial_lr", initial_lr_}}; }

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options)
    : optimizer_(optimizer),
      options_(options),
      best_(scalar(options.maximize ? -INFINITY : INFINITY, {float64})),
      bad_steps_(scalar(0)),
      cooldown_(scalar(0)) {
  const op::Call call("ReduceLROnPlateau", Location{});
  nn::require_below_one(options.factor, "factor");
  require_at_least(0, options.patience, "patience");
  require_at_least(0, options.threshold, "threshold");
  require_at_least(0, options.cooldown, "cooldown");
  require_at_least(0, options.min_lr, "min_lr");
}

void ReduceLROnPlateau::step(double metric) {
  const auto best = best_.write<double>();
  const auto bad_steps = bad_steps_.write<int64_t>(), cooldown = cooldown_.write<int64_t>();
  const double gain = options_.maximize ? metric - best[0] : best[0] - metric;
  if (gain > (std::isinf(best[0]) ? 0 : options_.threshold * std::abs(best[0]))) {
    best[0] = metric;
    bad_steps[0] = 0;
  } else {
    ++bad_steps[0];
  }
  if (cooldown[0] > 0) {
    --cooldown[0];
    bad_steps[0] = 0;
  }
  if (bad_steps[0] <= options_.patience) return;
  for (size_t group = 0; group < optimizer_.group_count(); ++group) {
    const double reduced = std::max(optimizer_.lr(group) * options_.factor, options_.min_lr);
    if (optimizer_.lr(group) - reduced > options_.eps) optimizer_.set_lr(group, reduced);
  }
  cooldown[0] = options_.cooldown;
  bad_steps[0] = 0;
}

NamedTensors ReduceLROnPlateau::state() const {
  return {{"best", best_}, {"num_bad_epochs", bad_steps_}, {"cooldown_counter", cooldown_}};
}

}  // namespace topcell::optim
