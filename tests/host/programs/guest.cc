#include "guest.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/products.h>
#include <topcell/ops/sums.h>
#include <topcell/random.h>
#include <topcell/tape.h>

#include <cstdlib>
#include <thread>

namespace tc = topcell;

namespace {

constexpr int64_t rows = 4096, width = 64;

/// Large enough to use the workers and their scratch memory.
bool step_is_right(const tc::Cell& cell, const tc::Tensor& weight) {
  const tc::Tensor x = tc::ones({rows, width});
  tc::Tape tape(cell, x);
  const tc::Tensor gradient = tape.gradient(tc::sum(tc::matmul(x, weight)), weight)[0];
  return gradient.data<float>()[width + 1] == rows;
}

constexpr int64_t seed = 42;

/// Made first, and as its thread or the program ends it reuses a graph, builds and optimises one, and reads the seed.
struct Lasting {
  ~Lasting() {
    const tc::Cell fresh;
    for (const tc::Cell* used : {&std::as_const(cell), &fresh, &fresh}) {
      if (!step_is_right(*used, weight)) std::abort();
    }
    if (tc::default_generator().get_state().data<int64_t>()[0] != seed) std::abort();
  }
  tc::Cell cell;
  tc::Tensor weight = tc::parameter(tc::zeros({width, width}));
};

const Lasting global;
tc::Tensor from_ended_thread;

}  // namespace

int guest_train() {
  tc::manual_seed(seed);
  bool right = step_is_right(global.cell, global.weight);
  std::thread([&] {
    thread_local const Lasting own;
    tc::manual_seed(seed);
    right &= step_is_right(global.cell, own.weight);
    from_ended_thread = tc::ones(3) + 1;
  }).join();
  std::thread(tc::default_generator).join();
  return right && tc::sum(from_ended_thread).item<float>() == 6 ? 0 : 1;
}
