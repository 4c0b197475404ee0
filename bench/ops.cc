// `op/…`: the cost of one op on 16 floats. An iteration is one op of a chain, which shares the cost of its tape.

#include <topcell/creation.h>
#include <topcell/ops.h>
#include <topcell/tape.h>

#include "bench/suite.h"

namespace topcell::bench {
namespace {

using benchmark::State;
using Op = Tensor (*)(const Tensor& x, const Tensor& weight);

// In a longer chain, the gradient of `sigmoid` would be subnormal, and so slow.
constexpr int chain_length = 48;

struct OpChain {
  Op op;
  Tensor start = parameter(ones({4, 4}));
  Tensor weight = parameter(full({4, 4}, 0.25));

  Tensor run() const {
    Tensor x = start;
    for (int i = 0; i < chain_length; ++i) x = op(x, weight);
    return x;
  }
};

void no_tape(State& state, const OpChain& chain) {
  while (state.KeepRunningBatch(chain_length)) chain.run();
}

void time_recorded(State& state, const OpChain& chain) {
  while (state.KeepRunningBatch(chain_length)) {
    const Tape tape;
    chain.run();
    if (tape.node_count() < chain_length) throw Error("the tape should have recorded every op");
  }
}

void with_gradient(State& state, const OpChain& chain, Outcome expected) {
  const Cell cell("op", {.cache = expected == Outcome::reused});
  const Tensors wrt = {chain.start, chain.weight};
  const GradientOptions options = {.seeds = ones({4, 4})};
  const auto step = [&] {
    Tape tape(cell);
    tape.gradient(chain.run(), wrt, options);
    return tape.outcome();
  };
  step();
  step();
  while (state.KeepRunningBatch(chain_length)) {
    if (step() != expected) throw Error(std::string("the step should be ").append(name_of(expected)));
  }
}

void add_op(std::string_view name, Op op) {
  constexpr auto unit = benchmark::kNanosecond;
  add({"op", name, "no_tape"}, [=](State& state) { no_tape(state, {op}); }, unit);
  add({"op", name, "recorded"}, [=](State& state) { time_recorded(state, {op}); }, unit);
  add({"op", name, "gradient"}, [=](State& state) { with_gradient(state, {op}, Outcome::reused); }, unit);
  add({"op", name, "gradient_off"}, [=](State& state) { with_gradient(state, {op}, Outcome::interpreted); }, unit);
}

}  // namespace

void add_op_benchmarks() {
  add_op("add", [](const Tensor& x, const Tensor& weight) { return x + weight; });
  add_op("mul", [](const Tensor& x, const Tensor& weight) { return x * weight; });
  add_op("relu", [](const Tensor& x, const Tensor&) { return relu(x); });
  add_op("tanh", [](const Tensor& x, const Tensor&) { return tanh(x); });
  add_op("sigmoid", [](const Tensor& x, const Tensor&) { return sigmoid(x); });
  add_op("softmax", [](const Tensor& x, const Tensor&) { return softmax(x, 1); });
  add_op("matmul", [](const Tensor& x, const Tensor& weight) { return matmul(x, weight); });
  add_op("transpose", [](const Tensor& x, const Tensor&) { return x.transpose(0, 1); });
}

}  // namespace topcell::bench
