#include "bench/suite.h"

#include <topcell/machine.h>
#include <topcell/memory.h>

#include <cmath>

namespace topcell::bench {
namespace {

bool any_failed = false;

/// Other work on the machine can only slow a step down.
void keep_faster(Cost& best, const Cost& cost) { best = cost.seconds < best.seconds ? cost : best; }

}  // namespace

void add(std::initializer_list<std::string_view> name, std::function<void(benchmark::State&)> body,
         benchmark::TimeUnit unit) {
  std::string joined;
  for (const std::string_view part : name) joined.append(joined.empty() ? "" : "/").append(part);
  const auto guarded = [body = std::move(body)](benchmark::State& state) {
    try {
      release_pool();
      body(state);
    } catch (const std::exception& error) {
      any_failed = true;
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(joined.c_str(), guarded)->Unit(unit);
}

void time_steps(benchmark::State& state, Trainer& trainer, const std::function<Cost()>& run,
                const std::function<void()>& prepare) {
  Cost total, fastest{.seconds = INFINITY};
  for ([[maybe_unused]] const auto iteration : state) {
    if (prepare) {
      state.PauseTiming();
      prepare();
      state.ResumeTiming();
    }
    const Cost cost = run();
    total += cost;
    keep_faster(fastest, cost);
  }
  const auto steps = static_cast<double>(fastest.steps), nodes = static_cast<double>(fastest.nodes);
  state.counters = {{"nodes", nodes / steps},
                    {"ns_per_node", fastest.seconds * 1e9 / nodes},
                    {"allocations", static_cast<double>(total.allocations) / static_cast<double>(total.steps)},
                    {"bytes_saved", static_cast<double>(trainer.cell().stats().bytes)},
                    {"build_us", fastest.build_seconds * 1e6 / steps}};
}

void time_break_even(benchmark::State& state, const Workload& workload, Trainer& cached,
                     const std::vector<std::pair<Tensors, Outcome>>& builds) {
  Trainer uncached(workload, {.cache = false});
  auto steps = builds;
  const Tensors& batch = builds.back().first;
  uncached.step(batch);
  // The first reuse runs the passes; the second is warm.
  steps.insert(steps.end(), 2, {batch, Outcome::reused});

  // The answer is a ratio of small differences, so the two sides take turns and each step's fastest time counts.
  std::vector<Cost> on(steps.size(), {.seconds = INFINITY}), off = on;
  for ([[maybe_unused]] const auto iteration : state) {
    cached.cell().clear();
    for (size_t i = 0; i < steps.size(); ++i) keep_faster(on[i], cached.step(steps[i].first, steps[i].second));
    for (size_t i = 0; i < steps.size(); ++i) keep_faster(off[i], uncached.step(steps[i].first, Outcome::interpreted));
  }

  double debt = 0, building = 0;
  for (size_t i = 0; i <= builds.size(); ++i) debt += on[i].seconds - off[i].seconds;
  for (size_t i = 0; i < builds.size(); ++i) building += on[i].build_seconds;
  const double passes = on[builds.size()].build_seconds, saving = off.back().seconds - on.back().seconds;
  // On a long step, noise can hide the builds from the first figure. The cell's own clock sets a floor.
  debt = std::max(debt, building + passes - saving);
  state.counters = {{"build_us", building * 1e6},
                    {"passes_us", passes * 1e6},
                    {"off_us", off.back().seconds * 1e6},
                    {"saving_us", saving * 1e6}};
  if (saving > 0) state.counters["reuses"] = 1 + std::ceil(std::max(debt, 0.0) / saving);
}

}  // namespace topcell::bench

int main(int argc, char** argv) try {
  namespace tc = topcell;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("topcell_isa", std::string(name_of(tc::isa())));
  benchmark::AddCustomContext("topcell_threads", std::to_string(tc::thread_count()));
  tc::bench::add_retrace_benchmarks();
  tc::bench::add_sweep_benchmarks();
  tc::bench::add_op_benchmarks();
  tc::bench::add_c_call_benchmarks();
  tc::bench::add_kernel_benchmarks();
  const size_t matched = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return matched == 0 || tc::bench::any_failed ? 1 : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "topcell_bench: %s\n", error.what());
  return 1;
}
