// `retrace/…` and `break_even/…`: each outcome of a step, on each reference workload.

#include <topcell/ops/slices.h>
#include <topcell/switches.h>

#include "bench/suite.h"

namespace topcell::bench {
namespace {

using benchmark::State;

/// A batch that takes the same path as the first, on other sizes.
Tensors resized(std::string_view name, const Workload& workload) {
  const Tensors& first = workload.batches[0];
  // These three have a size written into their program, which a size of 1 broadcasts to, or which leaves rows unread.
  if (name == "chain") return slice(first[0], 0, 0, 1);
  if (name == "lstm") return {slice(first[0], 1, 0, 1), first[1]};
  if (name == "tree") return {cat({first[0], first[0]}), first[1]};
  const int dim = name == "transformer" ? 1 : 0;
  return {slice(first[0], dim, 1), slice(first[1], dim, 1)};
}

void time_warm(State& state, Trainer& trainer, const Tensors& batch, Outcome outcome) {
  trainer.warm_up(batch);
  time_steps(state, trainer, [&] { return trainer.step(batch, outcome); });
}

void off(State& state, std::string_view, const Workload& workload) {
  Trainer trainer(workload, {.cache = false});
  time_warm(state, trainer, workload.batches[0], Outcome::interpreted);
}

void record(State& state, std::string_view, const Workload& workload) {
  Trainer trainer(workload);
  trainer.step(workload.batches[0]);
  time_steps(
      state, trainer, [&] { return trainer.step(workload.batches[0], Outcome::recorded); },
      [&] { trainer.cell().clear(); });
}

void require_unknown(const Cell& cell, bool expected) {
  const Ints shape = cell.abstract(0).shape;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }) != expected) {
    throw Error(expected ? "the top cell should have unknown shapes" : "the top cell should be static");
  }
}

void reuse(State& state, std::string_view, const Workload& workload) {
  Trainer trainer(workload);
  time_warm(state, trainer, workload.batches[0], Outcome::reused);
  require_unknown(trainer.cell(), false);
}

void reuse_unknown(State& state, std::string_view name, const Workload& workload) {
  Trainer trainer(workload);
  if (name == "mlp_small" || name == "transformer") {
    trainer.step(resized(name, workload), Outcome::recorded);
  } else {
    const AutoDynamic mode = auto_dynamic();
    set_auto_dynamic(AutoDynamic::shape);
    trainer.step(workload.batches[0]);
    set_auto_dynamic(mode);
  }
  time_warm(state, trainer, workload.batches[0], Outcome::reused);
  require_unknown(trainer.cell(), true);
}

void rebuild(State& state, std::string_view name, const Workload& workload) {
  Trainer trainer(workload);
  const Tensors other = resized(name, workload);
  const auto record_other_sizes = [&] {
    trainer.cell().clear();
    trainer.step(other, Outcome::recorded);
  };
  time_steps(state, trainer, [&] { return trainer.step(workload.batches[0], Outcome::rebuilt); }, record_other_sizes);
  require_unknown(trainer.cell(), true);
}

}  // namespace

void add_retrace_benchmarks() {
  constexpr std::pair<std::string_view, decltype(&off)> modes[] = {
      {"off", off}, {"record", record}, {"reuse", reuse}, {"reuse_unknown", reuse_unknown}, {"rebuild", rebuild}};
  for (const NamedWorkload& named : workloads()) {
    for (const auto& mode : modes) {
      add({"retrace", named.name, mode.first}, [=](State& state) { mode.second(state, named.name, named.make()); });
    }
  }
  for (const NamedWorkload& named : workloads()) {
    add({"break_even", named.name}, [=](State& state) {
      const Workload workload = named.make();
      Trainer trainer(workload);
      time_break_even(state, workload, trainer, {{workload.batches[0], Outcome::recorded}});
    });
  }
}

}  // namespace topcell::bench
