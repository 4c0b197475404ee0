// Defines an op outside the library. Its shape rule, kernel and gradient stand in one struct, and a cell records,
// rebuilds and reuses it like any other.

#include <topcell/op.h>
#include <topcell/topcell.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "support/program.h"

namespace tc = topcell;
namespace op = topcell::op;

/// `x / (1 + |x|)`
struct Softsign {
  static constexpr const char* name = "softsign";
  static constexpr std::array keeps{op::result};

  op::TensorType infer(op::Shaped x) const {
    op::require_same(x.dtype, tc::float32, "the dtypes of the input and the kernel");
    return {x.dtype, x};
  }
  void compute(tc::Tensor& out, const tc::Tensor& x) const {
    const float* in = x.data<float>();
    std::transform(in, in + x.numel(), op::mutable_data<float>(out), [](float v) { return v / (1 + std::abs(v)); });
  }
  // The derivative is (1 - |y|)². It is made of ops, so it can be differentiated in turn.
  void gradient(op::GradBuilder& g, const tc::Tensor& dy, op::Value x) const {
    g.wrt(x, [&] { return dy * tc::square(1 - tc::abs(g.result())); });
  }
};

tc::Tensor softsign(tc::Input x) {
  const op::Call scope("softsign", x);
  return op::call(Softsign{}, *x);
}

void compare_with_composed_form() {
  tc::Cell cell("softsign");
  for (const int64_t size : {8, 8, 5, 100}) {
    const tc::Tensor x = tc::parameter(tc::randn(size));
    tc::Tape tape(cell, x);
    const tc::Tensor gradient = tape.gradient(tc::sum(softsign(x)), x)[0];
    tc::Tape plain;
    const tc::Tensor expected = plain.gradient(tc::sum(x / (1 + tc::abs(x))), x)[0];
    if (!tc::allclose(gradient, expected, {.atol = 1e-6})) throw tc::Error("the two gradients differ");
    std::cout << size << " elements: " << tape.outcome() << '\n';
  }
  std::cout << cell.stats();
}

int main(int argc, char** argv) {
  return run_program(argc, argv, "Defines an op, and checks its gradient.", {}, compare_with_composed_form);
}
