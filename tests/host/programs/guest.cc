#include "guest.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/products.h>
#include <topcell/ops/sums.h>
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

/// Made before `main`, and takes one more step as its thread or the program ends.
struct Lasting {
  ~Lasting() {
    if (!step_is_right(cell, weight)) std::abort();
  }
  tc::Cell cell;
  tc::Tensor weight = tc::parameter(tc::zeros({width, width}));
};

const Lasting global;
tc::Tensor from_ended_thread;

}  // namespace

int guest_train() {
  bool right = step_is_right(global.cell, global.weight);
  std::thread([&] {
    thread_local const Lasting own;
    right &= step_is_right(global.cell, own.weight);
    from_ended_thread = tc::ones(3) + 1;
  }).join();
  return right && tc::sum(from_ended_thread).item<float>() == 6 ? 0 : 1;
}
