#include <topcell/creation.h>
#include <topcell/optim/schedules.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nn/labels.h"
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

/// A group's rate is `factor · curve(initial_lr, step)`.
struct Schedule::Course {
  Course(Curve given, size_t groups)
      : curve(std::move(given)), initial_lr(zeros(groups, {float64})), factor(ones(groups, {float64})) {}

  size_t group_count() const { return factor.numel(); }

  void pass_through(size_t group, double lr) const {
    if (group >= group_count()) return;
    const auto planned = [&] { return curve(initial_lr.data<double>()[group], step.item<int64_t>()); };
    if (lr == factor.data<double>()[group] * planned()) return;
    // No factor lifts a curve that is at 0, as a warm-up may start. There the rate takes the place of the initial one.
    if (planned() == 0) initial_lr.write<double>()[group] = lr;
    const double scale = planned() == 0 ? 1 : lr / planned();
    factor.write<double>()[group] = scale;
  }

  Curve curve;
  Tensor step = scalar(0);
  Tensor initial_lr;
  Tensor factor;
  Optimizer::RateListener listener = std::bind_front(&Course::pass_through, this);
};

Schedule::Schedule(Optimizer& optimizer, Curve curve)
    : optimizer_(optimizer), course_(std::make_shared<Course>(std::move(curve), optimizer.group_count())) {
  if (!course_->curve) op::fail("Schedule: the curve is empty");
  for (size_t group = 0; group < optimizer.group_count(); ++group) {
    course_->initial_lr.write<double>()[group] = optimizer.lr(group);
  }
  std::erase_if(optimizer.listeners_, [](const auto& listener) { return listener.expired(); });
  optimizer.listeners_.emplace_back(std::shared_ptr<const Optimizer::RateListener>(course_, &course_->listener));
  apply(0);
}

void Schedule::apply(int64_t step) {
  if (optimizer_.group_count() != course_->group_count()) {
    op::fail("Schedule: the optimizer has gained a group; add all groups before making the schedule");
  }
  for (size_t group = 0; group < optimizer_.group_count(); ++group) {
    const double planned = course_->curve(course_->initial_lr.data<double>()[group], step);
    optimizer_.change_lr(group, course_->factor.data<double>()[group] * planned, &course_->listener);
  }
  course_->step.write<int64_t>()[0] = step;
}

void Schedule::step() { apply(course_->step.item<int64_t>() + 1); }

NamedTensors Schedule::state() const {
  Labels labels = optimizer_.group_labels();
  labels.resize(course_->group_count());
  NamedTensors state{{"step", course_->step}};
  append_pieces(state, "initial_lr", course_->initial_lr, labels);
  append_pieces(state, "factor", course_->factor, labels);
  return state;
}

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
