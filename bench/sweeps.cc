// `sweep/…`: one made-up step under each caching policy, as its length, its mismatch, its sizes and its count vary.

#include <topcell/control_flow.h>
#include <topcell/creation.h>
#include <topcell/jit.h>
#include <topcell/ops.h>

#include "bench/suite.h"

namespace topcell::bench {
namespace {

using benchmark::State;
using enum Outcome;

constexpr int64_t width = 16;

/// A chain of `nodes` elementwise ops on the batch's first tensor. The second joins it at one op, the gate.
struct Chain {
  int nodes;
  int gate_percent = 0;
  bool gate_adds = false;

  // Links are residual and weights positive, so no value or gradient becomes subnormal, which would be slow.
  Tensor loss(const Tensors& batch, const Tensor& inner, const Tensor& outer) const {
    const int gate = (nodes - 4) * gate_percent / 100 / 4 * 4;
    Tensor state = batch[0], latest;
    for (int node = 0; node < nodes - 1; ++node) {
      if (node == gate) {
        latest = gate_adds ? state + batch[1] : state * batch[1];
      } else if (node % 4 == 0) {
        latest = state * inner;
      } else if (node % 4 == 1) {
        latest = tanh(latest);
      } else if (node % 4 == 2) {
        latest = latest * outer;
      } else {
        latest = state = state + latest;
      }
    }
    return sum(latest);
  }

  /// It follows later changes to this chain.
  Workload workload() const {
    const Tensor inner = parameter(full({1, width}, 0.5)), outer = parameter(full({1, width}, 0.1));
    return {{inner, outer}, {}, [=, this](const Tensors& batch) { return loss(batch, inner, outer); }};
  }
};

Tensors batch_of(int64_t rows, int64_t gate_rows = 1) { return {ones({rows, width}), ones({gate_rows, width})}; }

struct Policy {
  std::string_view name;
  CellOptions options;
  bool declares;
  /// The outcomes of a new path, of a path's second size and its later ones, and of a step that came before.
  Outcome new_path, second_size, later_size, repeat;

  Trainer trainer(const Workload& workload) const {
    CellOptions roomy = options;
    roomy.budget = int64_t{1} << 30;
    Trainer trainer(workload, roomy);
    if (declares) trainer.cell().set_inputs(std::vector(2, Spec(float32, {unknown, width})));
    return trainer;
  }
};

constexpr Policy policies[] = {{"off", {.cache = false}, false, interpreted, interpreted, interpreted, interpreted},
                               {"static", {.unknown_shapes = false}, false, recorded, recorded, recorded, reused},
                               {"widening", {}, false, recorded, rebuilt, reused, reused},
                               {"declared", {}, true, recorded, reused, reused, reused}};

/// The steps that give a policy its lasting graph for one row. Only widening needs to see another size first.
std::vector<std::pair<Tensors, Outcome>> builds_under(const Policy& policy) {
  if (policy.second_size == rebuilt) return {{batch_of(2), recorded}, {batch_of(1), rebuilt}};
  return {{batch_of(1), policy.new_path}};
}

void warm_step(State& state, const Policy& policy, int nodes) {
  const Chain chain{nodes};
  Trainer trainer = policy.trainer(chain.workload());
  for (const auto& [batch, outcome] : builds_under(policy)) trainer.step(batch, outcome);
  const Tensors batch = batch_of(1);
  trainer.warm_up(batch);
  time_steps(state, trainer, [&] { return trainer.step(batch, policy.repeat); });
}

void break_even(State& state, const Policy& policy, int nodes) {
  const Chain chain{nodes};
  const Workload workload = chain.workload();
  Trainer trainer = policy.trainer(workload);
  time_break_even(state, workload, trainer, builds_under(policy));
}

/// The step that departs from a saved one at the gate: by another op, or by another size.
void mismatch(State& state, const Policy& policy, int percent, bool of_op) {
  Chain chain{1000, percent};
  Trainer trainer = policy.trainer(chain.workload());
  const Tensors usual = batch_of(1), departing = of_op ? usual : batch_of(1, 2);
  const auto save_the_usual_step = [&] {
    trainer.cell().clear();
    chain.gate_adds = false;
    trainer.step(usual, policy.new_path);
    trainer.step(usual, policy.repeat);
    chain.gate_adds = of_op;
  };
  const Outcome outcome = of_op ? policy.new_path : policy.second_size;
  time_steps(state, trainer, [&] { return trainer.step(departing, outcome); }, save_the_usual_step);
}

void op_mismatch(State& state, const Policy& policy, int percent) { mismatch(state, policy, percent, true); }
void size_mismatch(State& state, const Policy& policy, int percent) { mismatch(state, policy, percent, false); }

/// A run from an empty cell, which moves to the next of its sizes every `period` steps.
void changing_shapes(State& state, const Policy& policy, int period) {
  constexpr int steps = 256, sizes = 64;
  const Chain chain{100};
  Trainer trainer = policy.trainer(chain.workload());
  // 1 to 64 rows, from the middle and scattered, so that runs with few sizes and with many do about the same work.
  std::vector<Tensors> batches(sizes);
  for (int i = 0; i < sizes; ++i) batches[i] = batch_of(1 + (sizes / 2 + 37 * i) % sizes);
  const auto run = [&] {
    Cost cost;
    for (int step = 0; step < steps; ++step) {
      const int change = step / period;
      const Outcome at_new_size = change == 0 ? policy.new_path : change == 1 ? policy.second_size : policy.later_size;
      const bool is_new_size = step % period == 0 && change < sizes;
      cost += trainer.step(batches[change % sizes], is_new_size ? at_new_size : policy.repeat);
    }
    return cost;
  };
  time_steps(state, trainer, run, [&] { trainer.cell().clear(); });
}

/// A run from an empty cell, whose loop has another count at each step: from half of `longest` up to that.
void changing_loops(State& state, const Policy& policy, int longest) {
  constexpr int steps = 256;
  Chain chain{0};
  Trainer trainer = policy.trainer(chain.workload());
  const Tensors batch = batch_of(1);
  const auto run = [&] {
    Cost cost;
    for (int step = 0; step < steps; ++step) {
      chain.nodes = 4 * (longest - step * 7919 % (longest / 2));
      cost += trainer.step(batch);
    }
    const CellStats stats = trainer.cell().stats();
    const bool folds = policy.options.cache && policy.options.unknown_shapes && 4 * longest > 256;
    if (folds && stats.reused < steps - 3) throw Error("the loop should have been folded");
    return cost;
  };
  time_steps(state, trainer, run, [&] { trainer.cell().clear(); });
}

/// The same loops as a jitted `scan`. The nodes are counted as the host's loop would have them.
void changing_scans(State& state, int longest) {
  constexpr int steps = 256;
  const Tensors weights = Chain{0}.workload().parameters;
  const auto turn = [&](const Tensors& carry, const Tensors& /*entries*/) {
    return Scanned{carry[0] + tanh(carry[0] * weights[0]) * weights[1]};
  };
  auto loss = jit([&](const Tensors& batch) { return sum(scan(turn, batch[0], batch[1]).carry[0]); });
  Trainer trainer({weights, {}, std::ref(loss)});
  const auto run = [&] {
    Cost cost;
    for (int step = 0; step < steps; ++step) {
      const int turns = longest - step * 7919 % (longest / 2);
      Cost taken = trainer.step(batch_of(1, turns));
      taken.nodes = int64_t{4} * turns;
      cost += taken;
    }
    return cost;
  };
  time_steps(state, trainer, run, [&] {
    trainer.cell().clear();
    loss.clear();
  });
}

void add_sweep(std::string_view name, void (*body)(State&, const Policy&, int), std::initializer_list<int> points,
               std::span<const Policy> under = policies) {
  for (const Policy& policy : under) {
    for (const int point : points) {
      add({"sweep", name, policy.name, std::to_string(point)}, [=](State& state) { body(state, policy, point); });
    }
  }
}

}  // namespace

void add_sweep_benchmarks() {
  const auto lengths = {10, 100, 1'000, 10'000, 100'000}, percents = {0, 25, 50, 75, 100};
  add_sweep("nodes", warm_step, lengths);
  add_sweep("break_even", break_even, lengths, std::span(policies).subspan(1));
  add_sweep("op_mismatch", op_mismatch, percents);
  add_sweep("size_mismatch", size_mismatch, percents);
  const auto turns = {8, 32, 128, 512};
  add_sweep("loops", changing_loops, turns);
  for (const int longest : turns) {
    add({"sweep", "loops", "scan", std::to_string(longest)}, [=](State& state) { changing_scans(state, longest); });
  }
  add_sweep("shapes", changing_shapes, {1, 4, 16, 64, 256});
}

}  // namespace topcell::bench
