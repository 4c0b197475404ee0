#pragma once

#include <topcell/cell.h>
#include <topcell/optim.h>

#include "bench/workloads.h"

namespace topcell::bench {

/// What one step took, or several together.
struct Cost {
  int64_t steps = 0;
  int64_t nodes = 0;
  int64_t allocations = 0;
  double seconds = 0;
  /// The part of `seconds` that the cell spent on building graphs and on their passes.
  double build_seconds = 0;

  Cost& operator+=(const Cost& other);
};

/// Takes measured steps of a workload: its loss on a tape, the gradient and Adam's update. The learning rate is 0 and
/// the loss starts afresh each time, so steps on one batch all do the same work.
class Trainer {
 public:
  explicit Trainer(const Workload& workload, CellOptions options = {});

  Cost step(const Tensors& batch);
  /// Throws if the step has another outcome.
  Cost step(const Tensors& batch, Outcome expected);
  /// Steps until the batch's graph is built, its passes have run and the pool holds what it needs.
  void warm_up(const Tensors& batch);

  Cell& cell() { return cell_; }

 private:
  Tensors parameters_;
  std::function<Tensor(const Tensors&)> loss_;
  Cell cell_;
  optim::Adam adam_;
  Outcome outcome_ = Outcome::none;
};

}  // namespace topcell::bench
