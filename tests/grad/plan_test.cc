#include <gmock/gmock.h>
#include <topcell/machine.h>

#include <thread>

#include "grad/passes/passes.h"
#include "grad/runner/runner.h"
#include "runtime/graph/tracer.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using Program = std::function<Tensors(const Tensors&)>;

/// The optimised graph of `program`, for arguments of the samples' types. With `symbolic`, for any sizes.
Graph graph_for(const Program& program, const Tensors& samples, bool symbolic = false) {
  SizeEmitter emitter;
  Graph graph;
  {
    Tracer tracer(emitter);
    Tensors parameters;
    for (const Tensor& sample : samples) {
      op::Shape shape;
      const bool is_free = symbolic && is_floating(sample.dtype());
      for (const int64_t size : sample.shape()) shape.push_back(is_free ? emitter.leaf(0) : size);
      parameters.push_back(tracer.parameter({{sample.dtype(), shape}}));
    }
    graph = tracer.finish(program(parameters));
  }
  passes::optimise(graph);
  return graph;
}

/// The runner gets the only handles to copies, so that it may write over them.
void expect_as_eager(const Runner& runner, const Program& program, const Tensors& arguments) {
  PoolVector<Tensor> given;
  for (const Tensor& argument : arguments) given.push_back(argument.is_contiguous() ? clone(argument) : argument);
  const PoolVector<Tensor> actual = runner.run(std::move(given));
  const Tensors expected = program(arguments);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t k = 0; k < actual.size(); ++k) ASSERT_TRUE(same_bits(actual[k], expected[k])) << "result " << k;
}

TEST(Plan, ServesOnlyTheSizesStridesAndBoundsThatItWasMadeFor) {
  Draw draw;
  const Program program = [](const Tensors& in) { return tanh(select(in[0], 0, in[1])) * 2 + 1; };
  const Runner runner(graph_for(program, {draw.reals({4, 4}), scalar(0)}, true));
  for (int run = 0; run < 3; ++run) expect_as_eager(runner, program, {draw.reals({4, 4}), scalar(1)});
  EXPECT_EQ(runner.planned_runs(), 2);
  expect_as_eager(runner, program, {draw.reals({4, 4}), scalar(2)});
  expect_as_eager(runner, program, {draw.reals({4, 5}), scalar(1)});
  expect_as_eager(runner, program, {transpose(draw.reals({4, 4})), scalar(1)});
  EXPECT_EQ(runner.planned_runs(), 2);
  expect_as_eager(runner, program, {draw.reals({4, 4}), scalar(1)});
  EXPECT_EQ(runner.planned_runs(), 3);
}

TEST(Plan, FollowsABoundThroughArithmetic) {
  Draw draw;
  const Program program = [](const Tensors& in) { return exp(select(in[0], 0, (in[1] + 1) * 2 - in[1])); };
  const Runner runner(graph_for(program, {draw.reals({6, 2}), scalar(0)}));
  for (const int64_t row : {0, 0, 1, 1, 1, 2, 0}) expect_as_eager(runner, program, {draw.reals({6, 2}), scalar(row)});
}

TEST(Plan, IsMadeAnewForALayoutThatStaysButNotForOnesThatComeAndGo) {
  Draw draw;
  const Program program = [](const Tensors& in) { return sum(in[0] * in[0], {0}); };
  const Runner runner(graph_for(program, draw.reals({2, 2}), true));
  for (int64_t rows = 1; rows < 40; ++rows) expect_as_eager(runner, program, draw.reals({rows / 2 + 1, 2}));
  EXPECT_EQ(runner.planned_runs(), 0);
  for (int run = 0; run < 10; ++run) expect_as_eager(runner, program, draw.reals({50, 2}));
  EXPECT_GE(runner.planned_runs(), 5);
}

TEST(Plan, IsNotMadeWhereASizeComesFromData) {
  const Program program = [](const Tensors& in) { return sum(exp(masked_select(in[0], in[0] > 0))); };
  const Runner runner(graph_for(program, zeros({3})));
  for (const double last : {1.0, 1.0, -1.0, 1.0}) expect_as_eager(runner, program, tensor({1.0, -1.0, last}));
  EXPECT_EQ(runner.planned_runs(), 0);
}

TEST(Plan, LetsNoNodeWriteOverWhatAPlannedViewStillReads) {
  Draw draw;
  const Program program = [](const Tensors& in) {
    const Tensor large = exp(in[0]);
    const Tensor row = select(large, 0, 1);
    const Tensor changed = slice_scatter(large, zeros({2, 64}, {float64}), 0, 0, 2);
    return Tensors{changed, row + select(changed, 0, 5)};
  };
  const Runner runner(graph_for(program, draw.reals({64, 64})));
  for (int run = 0; run < 3; ++run) expect_as_eager(runner, program, draw.reals({64, 64}));
  EXPECT_EQ(runner.planned_runs(), 2);
}

TEST(Plan, ThrowsWhatTheNodesWould) {
  const Program program = [](const Tensors& in) { return nll_loss(in[0] * 2, in[1]); };
  const Tensor scores = zeros({2, 3});
  const Graph graph = graph_for(program, {scores, tensor({0, 1})});
  const Runner planned(graph), fresh(graph);
  planned.run({scores, tensor({0, 1})});
  const std::string error = error_of([&] { planned.run({scores, tensor({0, 7})}); });
  EXPECT_EQ(planned.planned_runs(), 1);
  EXPECT_THAT(error, ::testing::HasSubstr("7"));
  EXPECT_EQ(error, error_of([&] { fresh.run({scores, tensor({0, 7})}, {}, false); }));
}

TEST(Plan, IsCountedInACellAndNotMadeInASealedOne) {
  const Tensor w = parameter(ones({4}));
  Cell growing, sealed;
  const auto step = [&](const Cell& cell) {
    Tape tape(cell);
    tape.gradient(sum(tanh(w * w)), w);
    return cell.stats().bytes;
  };
  step(growing), step(sealed);
  sealed.seal();
  const int64_t without_plan = step(growing);
  EXPECT_GT(step(growing), without_plan);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(step(sealed), without_plan);
}

TEST(Plan, ServesThreadsWithOtherLayoutsAtOnce) {
  const Program program = [](const Tensors& in) { return softmax(matmul(in[0], transpose(in[0])) + 1, 1); };
  const Runner runner(graph_for(program, Draw().reals({2, 2}), true));
  const auto work = [&](uint64_t seed) {
    Draw draw(seed);
    for (int64_t run = 0; run < 200; ++run) expect_as_eager(runner, program, draw.reals({2 + run / 40 % 2, 3}));
  };
  const std::jthread other(work, 1);
  work(2);
}

/// Random ops on matrices of two sizes, of which the larger is too large to be planned. So planned calls, views and
/// nodes that write over their inputs meet in every order.
Tensors random_ops(uint64_t seed, const Tensors& arguments) {
  Draw dice(seed);
  const auto below = [&](int64_t count) { return static_cast<int64_t>(dice.bits() % count); };
  std::array<std::vector<Tensor>, 2> made{{{arguments[0], arguments[1]}, {arguments[2]}}};
  constexpr int64_t sides[] = {4, 48};
  const auto any = [&](int64_t kind) {
    return made[kind][made[kind].size() - 1 - below(std::min(4L, std::ssize(made[kind])))];
  };
  for (int count = 0; count < 30; ++count) {
    const int64_t kind = below(3) == 0, side = sides[kind], at = below(side), corner = below(40);
    const Tensor a = any(kind), b = any(kind), small = any(0), large = any(1);
    const auto block = [&](const Tensor& x) { return slice(slice(x, 0, corner, corner + 4), 1, 1, 9, 2); };
    const std::function<Tensor()> choices[] = {
        [&] { return tanh(a) * b; },
        [&] { return a - b * 0.5; },
        [&] { return transpose(a); },
        [&] { return tanh(matmul(a, b)) + a; },
        [&] { return a + matmul(transpose(b), tanh(b)); },
        [&] { return a * sigmoid(sum(b, {at % 2}, true)); },
        [&] { return a + select(b, at % 2, at); },
        [&] { return where(a > b, a, mean(b)); },
        [&] { return expand(select(a, 1, at), {side, side}); },
        [&] { return reshape(flatten(a), {side, side}); },
        [&] { return cat({slice(a, at % 2, at, side), slice(b, at % 2, 0, at)}, at % 2); },
        [&] { return slice_scatter(a, slice(b, at % 2, 0, 2), at % 2, 1, 4, 2); },
        [&] { return softmax(a, at % 2); },
        [&] { return flip(a, {0}) + to(to(b, float32), float64); },
        [&] { return sum(unsqueeze(a, 1) * unsqueeze(slice(b, 0, 0, 2), 0), {1}); },
        [&] { return kind == 0 ? block(large) : large * select(flatten(small), 0, at % 16); },
    };
    made[kind].push_back(choices[below(std::ssize(choices))]());
  }
  return {any(0), any(0), any(1)};
}

TEST(Plan, GivesTheBitsOfEagerOpsForRandomProgramsAndTheirGradients) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const Program program = [seed](const Tensors& in) {
      if (seed % 2 == 0) return random_ops(seed, in);
      Tape tape;
      tape.watch(in);
      const Tensors out = random_ops(seed, in);
      return tape.gradient(sum(out[0] * out[1]) + sum(out[2]), in).values();
    };
    Draw draw(seed);
    const auto arguments = [&] {
      return Tensors{draw.reals({4, 4}), transpose(draw.reals({4, 4})), draw.reals({48, 48})};
    };
    const Runner runner(graph_for(program, arguments()));
    for (int run = 0; run < 3; ++run) expect_as_eager(runner, program, arguments());
    ASSERT_EQ(runner.planned_runs(), 2);
  }
}

TEST(GradientOfParts, AddsUpWhateverTheyShare) {
  for (const int64_t width : {3, 1000}) {
    const Tensor x = parameter(zeros({5, width}, {float64}));
    const auto loss = [&] {
      const Tensor y = x * 1;
      return sum(y(1)) + 2 * sum(slice(y, 0, 0, 3)) + 4 * sum(y(Slice(4, 0, -2))) + 8 * sum(y) +
             16 * sum(select(y, 0, 1));
    };
    const Tensor expected = expand(tensor({{10}, {27}, {14}, {8}, {12}}, {float64}), {5, width});
    const Cell cell;
    for (int step = 0; step < 4; ++step) {
      Tape tape = step == 0 ? Tape() : Tape(cell);
      EXPECT_TRUE(same_bits(tape.gradient(loss(), x)[0], expected)) << step;
    }
  }
}

TEST(GradientOfParts, LeavesASeedAndASharedGradientAsTheyAre) {
  const Tensor x = parameter(zeros({3, 1000})), other = parameter(zeros({3, 1000})), seed = ones({3, 1000});
  const Cell cell;
  for (int step = 0; step < 4; ++step) {
    Tape tape = step == 0 ? Tape() : Tape(cell);
    const Tensor row = sum(x(0));
    const Gradients gradients = tape.gradient({row, x + other}, {x, other}, {.seeds = {Tensor(), seed}});
    EXPECT_EQ(sum(gradients[x]).item<float>(), 4000);
    EXPECT_EQ(sum(gradients[other]).item<float>(), 3000);
    EXPECT_EQ(sum(seed).item<float>(), 3000);
  }
}

}  // namespace
}  // namespace topcell::testing
