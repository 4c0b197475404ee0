#pragma once

/// \file
/// Limited-memory BFGS.

#include <topcell/state.h>
#include <topcell/tape.h>

#include <optional>

namespace topcell::optim {

/// For `LBFGS`.
struct LBFGSOptions {
  /// The first step length that each line search tries.
  double lr = 1;
  /// The most iterations in one call of `step`.
  int64_t max_iter = 20;
  /// The most evaluations in one call. If left out, each line search is limited to 25.
  std::optional<int64_t> max_eval = {};
  /// See `Stop::small_gradient`.
  double tolerance_grad = 1e-7;
  /// See `Stop::small_change`.
  double tolerance_change = 1e-9;
  /// The moves that are remembered.
  int64_t history_size = 100;
};

/// Why `LBFGS::step` returned.
enum class Stop : uint8_t {
  small_gradient,  ///< No element of the gradient exceeds `tolerance_grad`.
  small_change,    ///< The loss or the parameters changed by no more than `tolerance_change`.
  max_iter,
  max_eval,
  no_descent,  ///< The line search found no lower loss: it is at rounding level, or the gradient is wrong.
  not_finite,  ///< The loss or the gradient was NaN or infinite at the start.
};

/// Such as `the gradient is within tolerance`.
std::ostream& operator<<(std::ostream& out, Stop stop);

/// What one call of `LBFGS::step` did.
struct LBFGSResult {
  /// At the parameters as they are left.
  double loss = 0;
  /// The line searches.
  int64_t iterations = 0;
  /// The calls of the objective.
  int64_t evaluations = 0;
  /// Why it returned.
  Stop stop = Stop::max_iter;
};

/// Limited-memory BFGS, with a line search for the strong Wolfe conditions. Its own arithmetic is in float64.
class LBFGS {
 public:
  /// The parameters are one vector to it.
  explicit LBFGS(const Tensors& parameters, const LBFGSOptions& options = {});
  /// Takes over the other's history.
  LBFGS(LBFGS&&) = default;

  /// Minimises `objective()`, which gives `ValueAndGradients` as `value_and_grad` does, over the trainable parameters.
  /// A later call goes on with the curvature seen so far. If `objective` throws, the last accepted point is restored.
  template <class Objective>
  LBFGSResult step(Objective&& objective) {
    return minimize(std::ref(objective));
  }
  /// `moves`, the count of those remembered; and `K.s`, `K.y` and `K.sy` for each position K of the history.
  /// Where several parameters have names, the two vectors come in pieces, such as `K.s.[head.weight]`.
  NamedTensors state() const;

 private:
  /// An accepted move, and the change in the gradient over it.
  struct Secant {
    Tensor s, y, sy;
  };

  LBFGSResult minimize(const std::function<ValueAndGradients()>& objective);
  const Tensors& follow_trainable() const;
  int64_t moves() const;
  const Secant& secant(int64_t move) const;
  Tensor direction(const Tensor& gradient) const;
  void remember(const Tensor& s, const Tensor& y);

  Tensors parameters_;
  LBFGSOptions options_;
  Tensor moves_;                         // since the history was last dropped
  mutable Tensors trained_;              // the parameters that the history is about
  mutable std::vector<Secant> history_;  // a ring, whose positions are made when first needed
};

}  // namespace topcell::optim
