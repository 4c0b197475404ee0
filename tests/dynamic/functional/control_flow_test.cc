#include <topcell/graph.h>

#include <thread>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Each program is written twice: with a loop or a branch of the host, and with the library's.
class ControlFlows : public ::testing::Test {
 protected:
  using Program = std::function<Tensor(const Tensor&)>;

  Tensor turn(const Tensor& h, const Tensor& x) const { return tanh(matmul(h, w) + x * b); }

  /// The value, and then the gradients by `x`, `w` and `b` of the first three orders.
  Tensors derivatives(const Program& program, const Tensor& x) const {
    Tape tape;
    tape.watch(x);
    Tensor value = sum(sin(program(x)));
    Tensors all{value};
    for (int order = 1; order <= 3 && tape.tracks(value); ++order) {
      const GradientOptions options{.keep = true, .allow_unreached = true};
      all = join(all, tape.gradient(value, {x, w, b}, options).values());
      const Gradients gradients = tape.gradient(value, {x, w, b}, {.differentiable = true, .allow_unreached = true});
      value = sum(sin(gradients[0])) + sum(square(gradients[1])) + sum(sin(gradients[2]));
    }
    while (all.size() < 10) all = join(all, {zeros_like(x), zeros_like(w), zeros_like(b)});
    return all;
  }

  static void expect_close(const Tensors& actual, const Tensors& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close_to(actual[i], expected[i], 1e-9)) << i;
  }

  /// Eagerly, jitted, with the tape inside `jit`, and in a checkpoint in a cell. Gives the number of traces.
  int64_t expect_same(const Program& on_host, const Program& program, const Tensors& inputs) {
    auto jitted = jit(program);
    auto with_tape = jit([&](const Tensor& x) {
      Tape tape;
      tape.watch(x);
      const Gradients first = tape.gradient(sum(sin(program(x))), {x, w, b}, {.differentiable = true});
      const Tensor next = sum(sin(first[0])) + sum(square(first[1])) + sum(sin(first[2]));
      return join(first.values(), tape.gradient(next, {x, w, b}).values());
    });
    CheckedCell cell;
    for (const Tensor& x : inputs) {
      const Tensors expected = derivatives(on_host, x);
      expect_close(derivatives(program, x), expected);
      expect_close(derivatives([&](const Tensor& y) { return jitted(y); }, x), expected);
      expect_close(with_tape(x), std::span(expected.begin() + 1, 6));
      cell.step({x}, {x, w, b}, [&] { return sum(sin(checkpoint([&](const Tensor& y) { return jitted(y); }, x))); });
      expect_close(cell.gradients.values(), std::span(expected.begin() + 1, 3));
    }
    EXPECT_EQ(jitted.stats().interpreted + with_tape.stats().interpreted, 0) << jitted.explain() << with_tape.explain();
    const int64_t traces = jitted.traces();
    for (const Tensor& x : inputs) expect_close(jitted(x), on_host(x));
    return traces;
  }

  Tensor reals(const Ints& shape) { return draw.reals(shape); }

  Draw draw;
  const Tensor w = parameter(reals({3, 3}) * 0.5), b = parameter(reals({3})), start = reals({2, 3});
};

TEST_F(ControlFlows, AScanOfAnyLengthIsOneGraph) {
  for (const bool reverse : {false, true}) {
    const Program on_host = [&](const Tensor& x) {
      Tensor h = start, total = zeros({}, {float64});
      for (int64_t done = 0; done < x.size(0); ++done) {
        const int64_t t = reverse ? x.size(0) - 1 - done : done;
        h = turn(h, x(t));
        total = total + sum(h * h) * t;
      }
      return h + total + sum(x);
    };
    const Program scanned = [&](const Tensor& x) {
      const auto step = [&](const Tensors& carry, const Tensors& entries) {
        const Tensor h = turn(carry[0], entries[0]);
        return Scanned{{h, carry[1] + 1}, {h * h, entries[0]}};
      };
      const auto [last, outputs] = scan(step, {start, scalar(0)}, x, {.reverse = reverse});
      return last[0] + sum(sum(outputs[0], {1, 2}) * arange(size_of(x, 0))) + sum(outputs[1]);
    };
    EXPECT_EQ(expect_same(on_host, scanned, {reals({3, 2, 3}), reals({5, 2, 3}), reals({1, 2, 3}), reals({0, 2, 3})}),
              2);
  }
}

TEST_F(ControlFlows, AWhileLoopRunsAsOftenAsTheDataSay) {
  const auto shrink = [&](const Tensor& h) { return h * (0.4 + 0.2 * sigmoid(turn(h, h))); };
  const Program on_host = [&](Tensor h) {
    while (sum(h * h).item<double>() > 0.5) h = shrink(h);
    return h;
  };
  // The second entry has an infinite derivative, which no gradient may pass through.
  const Program looped = [&](const Tensor& x) {
    return while_loop([](const Tensors& carry) { return sum(carry[0] * carry[0]) > 0.5; },
                      [&](const Tensors& carry) { return Tensors{shrink(carry[0]), sqrt(sum(carry[0] * 0))}; },
                      {x, zeros({}, {float64})})[0];
  };
  EXPECT_EQ(expect_same(on_host, looped, {start * 3, start * 20, start * 0.01}), 1);
}

TEST_F(ControlFlows, OnlyTheBranchThatIsTakenCounts) {
  const auto if_positive = [&](const Tensors& x) { return Tensors(matmul(x[0], w) * sqrt(sum(x[0]))); };
  const auto otherwise = [&](const Tensors& x) { return Tensors(slice(x[0], 0, 0, 1) * b * log(-sum(x[0]))); };
  const Program on_host = [&](const Tensor& x) {
    return sum(x).item<double>() > 0 ? if_positive(x)[0] : otherwise(x)[0];
  };
  const Program branched = [&](const Tensor& x) { return cond(sum(x) > 0, if_positive, otherwise, x)[0]; };
  EXPECT_EQ(expect_same(on_host, branched, {abs(start), -abs(start), abs(start) + 1}), 1);
}

TEST_F(ControlFlows, Nest) {
  const Program on_host = [&](const Tensor& x) {
    Tensor h = start;
    for (const Tensor& rows : unbind(x)) {
      for (const Tensor& row : unbind(rows)) h = sum(row).item<double>() > 0 ? turn(h, row) : h * x(0);
    }
    return h;
  };
  const Program nested = [&](const Tensor& x) {
    const auto inner = [&](const Tensors& h, const Tensors& row) {
      return Scanned{cond(
          sum(row[0]) > 0, [&](const Tensors&) { return Tensors(turn(h[0], row[0])); },
          [&](const Tensors&) { return Tensors(h[0] * x(0)); })};
    };
    return scan([&](const Tensors& h, const Tensors& rows) { return scan(inner, h, rows); }, start, x).carry[0];
  };
  EXPECT_EQ(expect_same(on_host, nested, {reals({2, 2, 3}), reals({3, 2, 3})}), 2);
}

TEST_F(ControlFlows, SeeStandInsAndServeSeveralThreads) {
  const auto step = [&](const Tensors& h, const Tensors& x) { return Scanned{turn(h[0], x[0])}; };
  const auto program = [&](const Tensor& x) { return scan(step, start, x).carry[0]; };
  auto jitted = jit(program);
  const Tensor x = reals({4, 2, 3});
  {
    const Substitution scope({w}, {w * 2});
    expect_close(jitted(x), program(x));
  }
  const Tensors expected = derivatives(program, x);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { expect_close(derivatives([&](const Tensor& y) { return jitted(y); }, x), expected); });
  }
}

TEST_F(ControlFlows, CarryHalvesAndComplexNumbers) {
  const auto step = [](const Tensors& h, const Tensors& x) { return Scanned{h[0] * x[0] + x[0]}; };
  const auto same = [](const Tensors& h) { return h; };
  const Program program = [&](const Tensor& x) {
    return cond(size_of(x, 0) > 1, [&](const Tensors& h) { return scan(step, h, x).carry; }, same, x(0))[0];
  };
  for (const DType dtype : {float16, bfloat16, complex64}) {
    // Nothing is rounded with these, so the order of a sum does not show.
    const Tensor x = to(tensor({{1.0, 2.0}, {-2.0, 0.5}, {3.0, 1.0}}), dtype), seed = ones({2}, {dtype});
    auto jitted = jit(program);
    const auto [value, gradient] = vjp([&](const Tensor& y) { return jitted(y); }, x, seed);
    EXPECT_TRUE(same_bits(value, program(x)));
    EXPECT_TRUE(same_bits(gradient, vjp(program, x, seed).product));
    EXPECT_EQ(jitted.stats().interpreted, 0);
  }
}

TEST_F(ControlFlows, WithADrawMakeJitCallTheFunction) {
  const auto step = [](const Tensors& h, const Tensors& x) { return Scanned{dropout(h[0] + x[0], 0.5)}; };
  const auto program = [&](const Tensor& x) { return scan(step, start, x).carry[0]; };
  auto jitted = jit(program);
  const Tensor x = reals({4, 2, 3});
  manual_seed(1);
  const Tensors expected{program(x), program(x)};
  manual_seed(1);
  expect_close({jitted(x), jitted(x)}, expected);
  EXPECT_THAT(text_of(jitted.explain()), HasSubstr("a loop or a branch with an effect"));
}

TEST_F(ControlFlows, NameWhatIsWrong) {
  const auto expect_error = [&](const Program& program, const char* text) {
    const Tensor x = reals({4, 3});
    EXPECT_THAT([&] { program(x); }, ThrowsMessage<Error>(HasSubstr(text)));
    EXPECT_THAT([&] { jit(program)(x); }, ThrowsMessage<Error>(HasSubstr(text)));
  };
  const auto add = [](const Tensors& h, const Tensors& x) { return Scanned{h[0] + x[0]}; };
  const auto same = [](const Tensors& x) { return x; };
  expect_error(
      [&](const Tensor& x) { return scan(add, zeros({1}, {float64}), x).carry[0]; },
      "entry 0 of the carry must keep its dtype and its shape, but starts as float64[1] and becomes float64[3]");
  expect_error([&](const Tensor& x) { return scan(add, {b, b}, x).carry[0]; }, "has 2 tensors, but a turn gives 1");
  expect_error([&](const Tensor& x) { return scan(add, b, {x, w}).carry[0]; }, "lengths must match, but are 4 and 3");
  expect_error([&](const Tensor& x) { return scan(add, x, {}).carry[0]; }, "needs a sequence");
  expect_error([&](const Tensor& x) { return scan({}, b, x).carry[0]; }, "a function is empty");
  expect_error([&](const Tensor& x) { return cond(sum(x), same, same, x)[0]; }, "a condition must be bool");
  expect_error([&](const Tensor& x) { return cond(x > 0, same, same, x)[0]; }, "element");
  const auto total = [](const Tensors& x) { return Tensors(sum(x[0])); };
  EXPECT_THAT([&] { jit([&](const Tensor& x) { return cond(sum(x) > 0, same, total, x); })(start); },
              ThrowsMessage<Error>(HasSubstr("must have one dtype and one rank")));
}

TEST_F(ControlFlows, StandInGraphText) {
  const std::string text = R"(topcell graph 2

func @main(%x: float64[n, 3], %w: float64[3]) {
  %scanned = scan(@step, (%w), (%x), shared=(%w), reverse=true)
  %h = %scanned[0]
  %all = %scanned[1]
  %small = while_loop(@is_large, @halve, (%h))
  %total = sum(%all)
  %flag = gt(%total, 0)
  %y = cond(%flag, @product, @difference, (%small, %total))
  return %y
}

func @step(%h, %x, %w) {
  %scaled = mul(%x, %w)
  %next = add(%h, %scaled)
  %y = sin(%next)
  return (%next, %y)
}

func @is_large(%h) {
  %size = abs(%h)
  %total = sum(%size)
  %flag = gt(%total, 1)
  return %flag
}

func @halve(%h) {
  %next = mul(%h, 0.5)
  return %next
}

func @product(%a, %b) {
  %y = mul(%a, %b)
  return %y
}

func @difference(%a, %b) {
  %y = sub(%a, %b)
  return %y
}
)";
  const FuncGraph graph = parse_graphs(text).front();
  EXPECT_EQ(text_of(graph), text);
  EXPECT_EQ(graph.infer()[0].shape, Ints{3});
  const std::string gradient_text = text_of(gradient_graph(graph));
  const FuncGraph gradient = parse_graphs(gradient_text).front();
  EXPECT_EQ(text_of(gradient), gradient_text);
  for (const Tensor& x : {reals({4, 3}) * 3, reals({2, 3}), -reals({5, 3}), reals({0, 3})}) {
    for (const Tensor& v : {detach(b), detach(b) * -0.01}) {
      EXPECT_TRUE(gradcheck(graph, {x, v}));
      EXPECT_TRUE(gradcheck(gradient, {x, v}));
      expect_close(gradient({x, v}), vjp(graph, {x, v}, ones({3}, {float64})).product);
      expect_close(jit(graph)(Tensors{x, v}), graph({x, v}));
    }
  }
  const auto expect_error = [](const std::string& call, const char* message) {
    const std::string wrong = "topcell graph 2 func @f(%x) { return %x } func @g(%x) { %y = " + call + " return %y }";
    EXPECT_THAT([&] { parse_graphs(wrong); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  expect_error("scan(%x, %x, %x)", "scan takes a function, such as @step, for body");
  expect_error("cond(@f, @f, @f)", "cond takes no function for predicate");
  expect_error("relu(@f)", "only scan, while_loop and cond take a function");
  expect_error("while_loop(@f, @g, %x)", "a cycle of calls");
}

}  // namespace
}  // namespace topcell::testing
