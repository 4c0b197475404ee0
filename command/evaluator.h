#pragma once

#include <topcell/tape.h>

#include <set>

#include "command/made_up_ops.h"

namespace topcell::command {

/// The values that a step of version 1 differentiates by, at its end or in a `grad`. They must be tracked from the
/// start. A recording has none, since it says itself what is watched and what is frozen.
std::set<ValueId> sources_of(const TraceLine& line);

/// Runs one step of either version on a tape.
class Evaluator {
 public:
  /// Gives the tensor that takes the place of a value.
  using Filter = std::function<Tensor(ValueId, const Tensor&)>;

  Evaluator(const TraceLine& line, Tape& tape, const Tensors& leaves, StandInOps& stand_ins, Filter filter = {});

  /// Gives the step's outputs.
  Tensors run_ops();
  /// Gives the gradients of those outputs by the step's `wrt`, and lets go of the other values.
  Tensors gradients(const Tensors& outputs);
  /// One for each output, which may be undefined.
  Tensors seeds_for(const Tensors& outputs) const;

 private:
  void define(const Tensors& tensors);
  Tensors call_public_op(const TraceOp& op);
  Tensors play_recorded_op(const TraceOp& op);
  Tensors differentiate(const Tensors& outputs, const Tensors& seeds, const Tensors& wrt, bool differentiable);

  const TraceLine& line_;
  std::set<ValueId> sources_;
  Tape& tape_;
  StandInOps& stand_ins_;
  Filter filter_;
  Tensors values_;
};

}  // namespace topcell::command
