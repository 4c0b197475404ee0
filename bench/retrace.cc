// `retrace/…`, `break_even/…` and `paired/…`: each outcome of a step, on each reference workload.

#include <topcell/jit.h>
#include <topcell/machine.h>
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

/// The forward pass is a graph too. It is the least that the step could take if a cell left its ops pending.
void jitted(State& state, std::string_view, const Workload& workload) {
  const auto loss = std::make_shared<Jitted<decltype(workload.loss)>>(jit(workload.loss));
  Trainer trainer({workload.parameters, {}, [loss](const Tensors& batch) { return (*loss)(batch); }});
  time_warm(state, trainer, workload.batches[0], Outcome::reused);
}

void widen(Trainer& trainer, std::string_view name, const Workload& workload) {
  if (name == "mlp_small" || name == "transformer") {
    trainer.step(resized(name, workload), Outcome::recorded);
  } else {
    const AutoDynamic mode = auto_dynamic();
    set_auto_dynamic(AutoDynamic::shape);
    trainer.step(workload.batches[0]);
    set_auto_dynamic(mode);
  }
  trainer.warm_up(workload.batches[0]);
  require_unknown(trainer.cell(), true);
}

void reuse_unknown(State& state, std::string_view name, const Workload& workload) {
  Trainer trainer(workload);
  widen(trainer, name, workload);
  time_warm(state, trainer, workload.batches[0], Outcome::reused);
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

/// The seconds of the second of two steps, which finds the caches and the workers as a training loop does.
double second_step(Trainer& trainer, const Workload& workload, int threads) {
  const int before = thread_count();
  set_thread_count(threads);
  trainer.step(workload.batches[0], Outcome::reused);
  const double seconds = trainer.step(workload.batches[0], Outcome::reused).seconds;
  set_thread_count(before);
  return seconds;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Ratios of steps that follow each other, since the machine's speed drifts by more than they differ.
void paired(State& state, std::string_view name, const Workload& workload) {
  Trainer fixed(workload), unknown(workload);
  fixed.warm_up(workload.batches[0]);
  widen(unknown, name, workload);
  std::vector<double> unknown_ratios, speedups;
  for ([[maybe_unused]] const auto iteration : state) {
    const double widened = second_step(unknown, workload, 1), plain = second_step(fixed, workload, 1);
    unknown_ratios.push_back(widened / plain);
    speedups.push_back(plain / second_step(fixed, workload, 2));
  }
  state.counters = {{"unknown_over_static", median(unknown_ratios)}, {"two_threads_speedup", median(speedups)}};
}

}  // namespace

void add_retrace_benchmarks() {
  constexpr std::pair<std::string_view, decltype(&off)> modes[] = {
      {"off", off},         {"record", record}, {"reuse", reuse}, {"reuse_unknown", reuse_unknown},
      {"rebuild", rebuild}, {"jit", jitted}};
  for (const NamedWorkload& named : workloads()) {
    for (const auto& mode : modes) {
      add({"retrace", named.name, mode.first}, [=](State& state) { mode.second(state, named.name, named.make()); });
    }
  }
  for (const NamedWorkload& named : workloads()) {
    add({"paired", named.name}, [=](State& state) { paired(state, named.name, named.make()); });
    add({"break_even", named.name}, [=](State& state) {
      const Workload workload = named.make();
      Trainer trainer(workload);
      time_break_even(state, workload, trainer, {{workload.batches[0], Outcome::recorded}});
    });
  }
}

}  // namespace topcell::bench
