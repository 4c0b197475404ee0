#include <gmock/gmock.h>
#include <topcell/mode.h>

#include <cmath>
#include <thread>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

class JitModel : public ::testing::Test {
 protected:
  Tensor model(const Tensor& x) {
    ++calls;
    const Tensor hidden = tanh(linear(reshape(x, {size_of(x, {0, 1}), -1}), w, b));
    return hidden * hidden + hidden;
  }

  Gradients gradients(const Cell& cell, const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
    Tape tape(cell, x);
    tape.watch(x);
    Gradients taken = tape.gradient(mean(function(x)), {x, w, b});
    outcome = tape.outcome();
    return taken;
  }

  void expect_same_gradients(const Tensor& x) {
    const Gradients expected = gradients(Cell(), [this](const Tensor& v) { return model(v); }, x);
    --calls;
    const Gradients actual = gradients(cell, std::cref(jitted), x);
    for (size_t i = 0; i < 3; ++i) {
      EXPECT_TRUE(same_bits(actual[i], expected[i])) << i;
      EXPECT_EQ(actual.reached(i), expected.reached(i));
    }
  }

  Draw draw;
  Tensor w = parameter(draw.reals({4, 3}));
  Tensor b = parameter(draw.reals({4}));
  int calls = 0;
  Cell cell;
  Outcome outcome = Outcome::none;
  Jitted<UnaryFunction> jitted = jit(UnaryFunction([this](const Tensor& x) { return model(x); }));
};

TEST_F(JitModel, WidensLikeACell) {
  const std::pair<Ints, int> shapes_and_traces[] = {{{2, 2, 3}, 1}, {{2, 2, 3}, 1}, {{5, 5, 3}, 2},   {{1, 1, 3}, 2},
                                                    {{2, 2, 3}, 2}, {{4, 1, 3}, 3}, {{7, 900, 3}, 3}, {{3, 3, 3}, 3}};
  for (const auto& [shape, traces] : shapes_and_traces) {
    expect_same_gradients(draw.reals(shape));
    EXPECT_EQ(calls, traces) << shape;
    EXPECT_EQ(jitted.traces(), traces);
  }
  EXPECT_EQ(outcome, Outcome::reused);
  EXPECT_THAT(error_of([&] { jitted(draw.reals({2, 2, 5})); }), HasSubstr("inner sizes must match"));
}

TEST_F(JitModel, TracesOnceForDeclaredInputsAndWidensTheStep) {
  jitted.set_inputs({Spec(float64, {unknown, Symbol("t", {.max = 9}), 3})});
  for (const int64_t n : {1, 2, 3, 4}) expect_same_gradients(draw.reals({n, 2 * n, 3}));
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(cell.stats().reused, 3);
  EXPECT_THAT(error_of([&] { jitted(draw.reals({1, 10, 3})); }), HasSubstr("t must be at most 9"));
}

TEST_F(JitModel, ReadsParametersAfreshAndHasAPhaseForFrozenOnes) {
  const Tensor x = draw.reals({2, 2, 3});
  expect_same_gradients(x);
  w.copy_from(draw.reals({4, 3}));
  expect_same_gradients(x);
  EXPECT_EQ(calls, 1);
  w.set_trainable(false);
  expect_same_gradients(x);
  w.set_trainable(true);
  expect_same_gradients(x);
  EXPECT_EQ(calls, 2);
  EXPECT_TRUE(same_bits(jitted(x), model(x)));
}

TEST_F(JitModel, IsDifferentiableTwiceAndUnderASubstitution) {
  const ListFunction function = [&](const Tensors& in) {
    const Substitution substitution(w, in[1]);
    return sum(jitted(in[0]));
  };
  const Tensors inputs{draw.reals({1, 2, 3}), draw.reals({4, 3})};
  EXPECT_EQ(gradcheck(function, inputs).mismatch, "");
  EXPECT_EQ(gradcheck([&](const Tensors& in) { return vjp(function, in).product; }, inputs).mismatch, "");
  EXPECT_EQ(calls, 1);
}

TEST_F(JitModel, SeesAWriteToWhatItSaved) {
  Tape tape;
  const Tensor x = draw.reals({1, 2, 3});
  const Tensor loss = sum(jitted(x));
  x.copy_from(0);
  EXPECT_THAT(error_of([&] { tape.gradient(loss, w); }), HasSubstr("written after the call"));
}

TEST_F(JitModel, ServesSeveralThreads) {
  const Tensor x = draw.reals({3, 2, 3});
  const auto gradient = [&] {
    Tape tape(cell, x);
    return tape.gradient(sum(jitted(x)), w)[0];
  };
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensor& result : results) {
      threads.emplace_back([&] {
        for (int i = 0; i < 100; ++i) result = gradient();
      });
    }
  }
  for (const Tensor& result : results) EXPECT_TRUE(same_bits(result, gradient()));
  EXPECT_EQ(calls, 1);
}

TEST(Jit, TiesAPhaseToASizeThatIsRead) {
  const auto scaled = jit([](const Tensor& x) { return x * x.size(0); });
  for (const int64_t n : {2, 3, 4, 3, 2}) EXPECT_TRUE(same_bits(scaled(ones({n, 2})), full({n, 2}, double(n))));
  EXPECT_EQ(scaled.traces(), 3);
  const auto doubled = jit([](const Tensor& x) { return x * cat({x, x}).size(0); });
  for (const int64_t n : {2, 3, 4, 3}) EXPECT_TRUE(same_bits(doubled(ones({n})), full({n}, 2.0 * double(n))));
  EXPECT_EQ(doubled.traces(), 3);
}

TEST(Jit, RefusesWhatItCannotRepeat) {
  const Tensor w = parameter(ones({}));
  const Tensor plain = ones({});
  const auto error = [&](const UnaryFunction& function) { return error_of([&] { jit(function)(plain); }); };
  EXPECT_THAT(error([](const Tensor& x) { return x * x.item<float>(); }), HasSubstr("a graph is being traced"));
  EXPECT_THAT(error([&](const Tensor& x) { return x * w.item<float>(); }), HasSubstr("a graph is being traced"));
  EXPECT_THAT(error([&](const Tensor& x) { return plain.copy_from(x), x; }), HasSubstr("only to a buffer"));
  Tensor escaped;
  EXPECT_THAT(error([&](const Tensor& x) { return escaped = x * 2; }), HasSubstr("assigns to a tensor outside"));
  EXPECT_THAT(error_of([&] { escaped + 1; }), HasSubstr("has no elements"));
  const Tape tape;
  const Tensor computed = w * 2;
  EXPECT_THAT(error([&](const Tensor& x) { return x * computed; }), HasSubstr("pass it as an argument"));
}

TEST(Jit, FixesNumbersButNotTensorsOrModes) {
  double scale = 2;
  const Tensor offset = scalar(1.0);
  Mode training(true);
  auto function = jit([&](const Tensor& x) { return training.get() ? x * scale + offset : -x; });
  EXPECT_EQ(function(scalar(3.0)).item<float>(), 7);
  scale = 10;
  offset.copy_from(100);
  training.set(false);
  EXPECT_EQ(function(scalar(3.0)).item<float>(), -3);
  training.set(true);
  EXPECT_EQ(function(scalar(3.0)).item<float>(), 106);
  function.clear();
  EXPECT_EQ(function(scalar(3.0)).item<float>(), 130);
}

TEST(Jit, WritesItsBufferAtEachCallAndInOrder) {
  const Tensor count = buffer(scalar(1.0));
  const auto function = jit([&](const Tensor& x) -> Tensors {
    const Tensor before = count * 1 + x;
    count.copy_from(count * 2);
    return {before, count * 1 + x};
  });
  for (const float expected : {1.0F, 2.0F, 4.0F}) {
    const Tensors results = function(scalar(0.0));
    EXPECT_EQ(results[0].item<float>(), expected);
    EXPECT_EQ(results[1].item<float>(), 2 * expected);
  }

  const auto stale = jit([&](const Tensor& x) {
    Tensor y = x * reshape(count, {1});
    count.copy_from(0);
    return y;
  });
  const Tensor w = parameter(ones({1}));
  Tape tape;
  EXPECT_THAT(error_of([&] { tape.gradient(stale(w), w); }), HasSubstr("written"));
}

TEST(Jit, DrawsAnewAndDifferentiatesItsOwnDraw) {
  const auto function = jit([](const Tensor& x) { return dropout(x * x, 0.5); });
  const Tensor x = parameter(ones({200}));
  manual_seed(5);
  const Tensor plain = dropout(x, 0.5);
  manual_seed(5);
  EXPECT_TRUE(same_bits(function(x), plain));
  for (const bool differentiable : {false, true}) {
    Tape tape;
    const Tensor y = function(x);
    EXPECT_FALSE(same_bits(y, plain));
    EXPECT_TRUE(same_bits(tape.gradient(sum(y), x, {.differentiable = differentiable})[0], 2 * y));
  }
}

TEST(Jit, TracesATapeAndAJittedFunctionInside) {
  const auto cube = jit([](const Tensor& x) { return x * x * x; });
  const auto slope = jit([&](const Tensor& x, const Tensor& y) -> Tensors {
    Tape inner;
    inner.watch(x);
    const Tensor value = sum(cube(x) * y);
    return {inner.gradient(value, x, {.differentiable = true})[0], inner.gradient(value, x)[0]};
  });
  for (const int64_t n : {2, 3, 1, 4}) {
    const Tensor x = parameter(full({n == 4 ? 1 : n}, 2.0));
    Tape tape;
    const Tensors slopes = slope(x, ones({n}));
    const double uses = n == 4 ? 4 : 1;
    EXPECT_TRUE(same_bits(slopes[1], full(x.shape(), 12 * uses)));
    // The second slope was not recorded, so it is a constant.
    EXPECT_TRUE(same_bits(tape.gradient(sum(slopes[0] + slopes[1]), x)[0], full(x.shape(), 12 * uses)));
  }
}

TEST(Jit, SeesOneTensorPassedTwiceAsOne) {
  const auto slope = jit([](const Tensor& a, const Tensor& b) {
    Tape tape;
    tape.watch(a);
    return tape.gradient(a * b, a)[0];
  });
  const Tensor x = scalar(3.0);
  EXPECT_EQ(slope(x, scalar(3.0)).item<float>(), 3);
  EXPECT_EQ(slope(x, x).item<float>(), 6);
}

TEST(Jit, HasAPhaseForAModulesMode) {
  nn::BatchNorm1d norm(1);
  const auto function = jit([&](const Tensor& x) { return norm(x); });
  const Tensor x = tensor({{1.0}, {3.0}});
  for (int call = 0; call < 2; ++call) EXPECT_TRUE(close_to(function(x), tensor({{-1.0}, {1.0}}), 1e-4));
  norm.eval();
  // Two steps of momentum 0.1 towards a mean of 2 and a variance of 2.
  EXPECT_TRUE(close_to(function(x), (x - 0.38) / std::sqrt(1.19), 1e-4));
  EXPECT_EQ(function.traces(), 2);
}

TEST(Jit, LeavesUnusedInputsUnreachedAndGivesOutputsOfTheirOwn) {
  const auto function = jit([](const Tensors& v) -> Tensors { return {v[0] * 1, log(v[1]), v[0], zeros({2})}; });
  const Tensor a = parameter(ones({2}));
  const Tensor b = parameter(zeros({2}));
  for (const bool differentiable : {false, true}) {
    Tape tape;
    const Gradients gradients =
        tape.gradient(sum(function(Tensors{a, b})[0]), {a, b}, {.differentiable = differentiable});
    EXPECT_TRUE(same_bits(gradients[a], ones({2})));
    EXPECT_FALSE(gradients.reached(b));
  }
  for (const Tensor& output : function(Tensors{a, b})) output.copy_from(9);
  EXPECT_TRUE(same_bits(a, ones({2})));
  EXPECT_TRUE(same_bits(function(Tensors{a, b})[3], zeros({2})));
}

TEST(Jit, CallsAHookOnRealTensors) {
  float seen = 0;
  const auto function = jit([&](const Tensor& x) {
    return 3 * hook(x, [&](const Tensor& dy) {
             seen = dy.item<float>();
             return 2 * dy;
           });
  });
  const Tensor x = parameter(scalar(1.0));
  const Cell cell;
  for (const float scale : {1.0F, 2.0F, 3.0F}) {
    Tape tape(cell);
    EXPECT_EQ(tape.gradient(function(x) * scale, x)[0].item<float>(), 6 * scale);
    EXPECT_EQ(seen, 3 * scale);
  }
}

TEST(Jit, ATapeKeepsTheGraphOfAnUntrackedCall) {
  Cell cell;
  cell.set_inputs({Spec(float32, {unknown})});
  const Tensor weight = parameter(ones({})), x = ones(3);
  Tape tape(cell, x);
  const Tensor y = jit([](const Tensor& a) { return a + a; })(x);
  // This one's graph would take the memory of a freed one.
  const auto other = jit([](const Tensor& a) { return sum(a); });
  other(x);
  EXPECT_EQ(tape.gradient(sum(y * weight), weight)[0].item<float>(), 6);
}

TEST(Jit, IsOneNodeCheckedByItsPhase) {
  const auto twice = jit([](const Tensor& x) { return x * 2; });
  const auto thrice = jit([](const Tensor& x) { return x * 3; });
  const Tensor x = parameter(scalar(1.0));
  const Cell cell;
  for (const int factor : {2, 3, 2, 3}) {
    Tape tape(cell);
    EXPECT_EQ(tape.gradient(factor == 2 ? twice(x) : thrice(x), x)[0].item<int>(), factor);
  }
  EXPECT_EQ(cell.stats().reused, 2);
  EXPECT_EQ(cell.explain().misses[1].node, 0);
  EXPECT_THAT(cell.explain().misses[1].is, HasSubstr("jit(phase="));
}

TEST(Jit, RecordsADerivativeInsideIfATapeIsOpen) {
  const auto slope = jit([](const Tensor& x) { return vjp([](const Tensor& y) { return y * y * y; }, x).product; });
  const Tensor x = parameter(scalar(2.0));
  for (int call = 0; call < 2; ++call) {
    EXPECT_EQ(slope(x).item<double>(), 12);
    Tape tape;
    EXPECT_EQ(tape.gradient(slope(x) + x, x)[0].item<double>(), 13);
  }
  EXPECT_EQ(slope.traces(), 2);
}

TEST(Jit, RefusesACapturedTensorThatIsWatchedOnlyLater) {
  const Tensor scale = ones(2);
  const auto scaled = jit([&](const Tensor& x) { return x * scale; });
  scaled(ones(2));
  Tape tape;
  tape.watch(scale);
  EXPECT_THAT(error_of([&] { scaled(ones(2)); }), HasSubstr("captures float32[2], which a tape tracks"));
}

TEST(Jit, DrawsFromTheCallingThreadsGenerator) {
  const auto noise = jit([](const Tensor& x) { return rand_like(x); });
  const auto check = [&](uint64_t seed) {
    manual_seed(seed);
    EXPECT_TRUE(same_bits(noise(ones(4)), rand(4, {.generator = Generator(seed)})));
  };
  check(1);
  std::thread(check, 2).join();
  EXPECT_EQ(noise.traces(), 1);
}

}  // namespace
}  // namespace topcell::testing
