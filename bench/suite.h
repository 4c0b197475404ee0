#pragma once

// The parts of `topcell_bench`. docs/performance.md says what each one measures.

#include <benchmark/benchmark.h>

#include "bench/trainer.h"

namespace topcell::bench {

void add_retrace_benchmarks();
void add_sweep_benchmarks();
void add_op_benchmarks();
void add_c_call_benchmarks();
void add_kernel_benchmarks();

/// Registers `body` under the parts of `name`, joined by slashes. If it throws, it reports an error and the run fails.
void add(std::initializer_list<std::string_view> name, std::function<void(benchmark::State&)> body,
         benchmark::TimeUnit unit = benchmark::kMicrosecond);

/// Times `run` on `trainer`, and sets the counters of a step. Before each iteration comes `prepare`, if given, untimed.
void time_steps(benchmark::State& state, Trainer& trainer, const std::function<Cost()>& run,
                const std::function<void()>& prepare = {});

/// Counts the reuses after which `cached` is level with no cache. `builds` are the steps that take it from empty to a
/// graph that serves the last of their batches.
void time_break_even(benchmark::State& state, const Workload& workload, Trainer& cached,
                     const std::vector<std::pair<Tensors, Outcome>>& builds);

}  // namespace topcell::bench
