// `topcell_memory WORKLOAD STEPS` trains as `topcell_steps` does, and prints a JSON line with the peak resident memory
// after a tenth of the steps and after all of them.

#include <fmt/core.h>
#include <sys/resource.h>
#include <topcell/optim.h>
#include <topcell/tape.h>

#include <cstdlib>

#include "bench/workloads.h"

namespace tc = topcell;

namespace {

long peak_kibibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

void measure(std::string_view name, const tc::bench::Workload& workload, int64_t steps) {
  const tc::Cell cell(name);
  tc::optim::Adam adam(workload.parameters, {.lr = 1e-3});
  long early = 0;
  for (int64_t step = 0; step < steps; ++step) {
    if (step == steps / 10) early = peak_kibibytes();
    const tc::Tensors& batch = workload.batches[step % tc::bench::batch_count];
    tc::Tape tape(cell, batch);
    adam.step(tape.gradient(workload.loss(batch), workload.parameters));
  }
  fmt::print("{{\"workload\": \"{}\", \"steps\": {}, \"early_kib\": {}, \"peak_kib\": {}}}\n", name, steps, early,
             peak_kibibytes());
}

}  // namespace

int main(int argc, char** argv) try {
  const int64_t steps = argc == 3 ? std::strtoll(argv[2], nullptr, 10) : 0;
  for (const auto& [name, make] : tc::bench::workloads()) {
    if (steps <= 0 || name != argv[1]) continue;
    measure(name, make(), steps);
    return 0;
  }
  std::fputs("usage: topcell_memory WORKLOAD STEPS, for a workload of topcell_steps\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "topcell_memory: %s\n", error.what());
  return 1;
}
