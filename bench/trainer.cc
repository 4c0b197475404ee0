#include "bench/trainer.h"

#include <topcell/tape.h>

#include <chrono>

#include "bench/allocations.h"

namespace topcell::bench {

Cost& Cost::operator+=(const Cost& other) {
  steps += other.steps;
  nodes += other.nodes;
  allocations += other.allocations;
  seconds += other.seconds;
  build_seconds += other.build_seconds;
  return *this;
}

Trainer::Trainer(const Workload& workload, CellOptions options)
    : parameters_(workload.parameters), loss_(workload.loss), cell_("bench", options), adam_(parameters_, {.lr = 0}) {}

Cost Trainer::step(const Tensors& batch) {
  // A loss may count its calls, as `tree` does to pick its tree; a copy has had none.
  const auto loss = loss_;
  Cost cost{.steps = 1};
  const double built_before = cell_.stats().build_seconds;
  const int64_t allocated_before = allocation_count();
  const auto start = std::chrono::steady_clock::now();
  {
    Tape tape(cell_, batch);
    adam_.step(tape.gradient(loss(batch), parameters_));
    outcome_ = tape.outcome();
    cost.nodes = tape.node_count();
  }
  cost.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  cost.allocations = allocation_count() - allocated_before;
  cost.build_seconds = cell_.stats().build_seconds - built_before;
  return cost;
}

Cost Trainer::step(const Tensors& batch, Outcome expected) {
  const Cost cost = step(batch);
  if (outcome_ != expected) {
    throw Error(
        std::string("the step should be ").append(name_of(expected)).append(", but is ").append(name_of(outcome_)));
  }
  return cost;
}

void Trainer::warm_up(const Tensors& batch) {
  for (int i = 0; i < 3; ++i) step(batch);
}

}  // namespace topcell::bench
