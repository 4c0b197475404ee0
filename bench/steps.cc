// `topcell_steps WORKLOAD THREADS` trains with Adam, and prints a JSON line: two losses, by which another library's
// run can be seen to do the same work, and the time of a step.

#include <fmt/core.h>
#include <topcell/topcell.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstring>

#include "bench/workloads.h"

namespace tc = topcell;

namespace {

void measure(std::string_view name, const tc::bench::Workload& workload) {
  tc::Cell cell(name);
  tc::optim::Adam adam(workload.parameters, {.lr = 1e-3});
  std::vector<float> losses;
  const auto train_on_each_batch = [&] {
    losses.clear();
    for (const tc::Tensors& batch : workload.batches) {
      tc::Tape tape(cell, batch);
      const tc::Tensor loss = workload.loss(batch);
      adam.step(tape.gradient(loss, workload.parameters));
      losses.push_back(loss.item<float>());
    }
  };

  train_on_each_batch();
  const std::vector<float> first_losses = losses;

  // The fastest pass counts, since other work on the machine can only slow one down.
  double fastest = INFINITY, spent = 0;
  for (int pass = 0; pass < 3 || spent < 1; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    train_on_each_batch();
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    fastest = std::min(fastest, seconds);
    spent += seconds;
  }
  fmt::print("{{\"workload\": \"{}\", \"loss_0\": {:.7g}, \"loss_19\": {:.7g}, \"us_per_step\": {:.2f}}}\n", name,
             first_losses[0], first_losses[19], fastest * 1e6 / tc::bench::batch_count);
}

/// 0 if the text is no whole number.
int number_in(const char* text) {
  int number = 0;
  const char* end = text + std::strlen(text);
  return std::from_chars(text, end, number).ptr == end ? number : 0;
}

}  // namespace

int main(int argc, char** argv) try {
  std::string names;
  for (const auto& [name, make] : tc::bench::workloads()) {
    if (argc == 3 && name == argv[1] && number_in(argv[2]) > 0) {
      tc::set_thread_count(number_in(argv[2]));
      measure(name, make());
      return 0;
    }
    names.append(names.empty() ? "" : "|").append(name);
  }
  fmt::print(stderr, "usage: topcell_steps {} THREADS\n", names);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "topcell_steps: %s\n", error.what());
  return 1;
}
