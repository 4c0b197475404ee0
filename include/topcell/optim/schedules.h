#pragma once

/// \file
/// Schedules of the learning rate.
/// A schedule refers to its optimizer, which must outlive it and stay where it is.

#include <topcell/optim/optimizer.h>

#include <functional>

namespace topcell::optim {

/// A group's learning rate after `step` calls of `Schedule::step`, given the rate that it had at first.
using Curve = std::function<double(double initial_lr, int64_t step)>;

/// `initial_lr · gamma^floor(step / step_size)`: PyTorch's `StepLR`.
Curve step_lr(int64_t step_size, double gamma = 0.1);
/// Half a cosine wave down to `eta_min` at step `t_max`, after which it rises again: PyTorch's `CosineAnnealingLR`.
Curve cosine_lr(int64_t t_max, double eta_min = 0);
/// `initial_lr · (step + 1) / steps` at first; then the other curve from its step 0, or with none `initial_lr`.
Curve warmup_lr(int64_t steps, Curve then = {});

/// Moves every group's learning rate along a curve. Add the optimizer's groups first.
/// A rate that something else sets lasts: from then on, that group's curve is scaled to pass through it.
class Schedule {
 public:
  /// Sets the rates of step 0.
  Schedule(Optimizer& optimizer, Curve curve);
  /// Takes over the other's position on the curve.
  Schedule(Schedule&&) = default;

  /// Call it after the optimizer's step, or after each epoch.
  void step();
  /// `step`, and each group's `initial_lr` and `factor`.
  NamedTensors state() const;

 private:
  struct Course;

  void apply(int64_t step);

  Optimizer& optimizer_;
  std::shared_ptr<const Course> course_;  // it keeps its address, since the optimizer refers to it
};

/// For `ReduceLROnPlateau`.
struct PlateauOptions {
  /// Whether a larger metric is better.
  bool maximize = false;
  /// What a reduction multiplies by.
  double factor = 0.1;
  /// The steps without improvement that are borne.
  int64_t patience = 10;
  /// An improvement beats the best metric by this share of its magnitude.
  double threshold = 1e-4;
  /// The steps after a reduction that do not count.
  int64_t cooldown = 0;
  /// No reduction goes below it.
  double min_lr = 0;
  /// A smaller reduction is not made.
  double eps = 1e-8;
};

/// Multiplies every group's learning rate by `factor` when a metric has stopped improving.
class ReduceLROnPlateau {
 public:
  /// Leaves the rates as they are.
  explicit ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options = {});
  /// Takes over the other's counts.
  ReduceLROnPlateau(ReduceLROnPlateau&&) = default;

  /// Takes the latest metric, such as a validation loss.
  void step(double metric);
  /// `best`, `num_bad_epochs` and `cooldown_counter`.
  NamedTensors state() const;

 private:
  Optimizer& optimizer_;
  PlateauOptions options_;
  Tensor best_, bad_steps_, cooldown_;
};

}  // namespace topcell::optim
