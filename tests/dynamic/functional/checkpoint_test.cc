#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

class Checkpoint : public ::testing::Test {
 protected:
  Tensor block(const Tensor& x) const { return dropout(tanh(matmul(dropout(x, 0.3), w)), 0.5) * outside; }

  Gradients step(bool recomputes, const Cell& cell, int64_t rows) {
    manual_seed(rows);
    const Tensor x = Draw(rows).reals({rows, 3});
    Tape tape(cell, x);
    tape.watch(x);
    outside = exp(v);
    const UnaryFunction function = [this](const Tensor& h) { return block(h); };
    const Tensor y =
        recomputes ? checkpoint([&](const Tensor& h) { return checkpoint(function, h) + h; }, x) : block(x) + x;
    return tape.gradient(sum(y * y), {x, w, v});
  }

  Tensor w = parameter(Draw(1).reals({3, 3}));
  Tensor v = parameter(Draw(2).reals({3}));
  Tensor outside;
};

TEST_F(Checkpoint, RepeatsItsDrawsAndReachesWhatItCaptures) {
  const Cell plain;
  const Cell recomputing;
  for (const int64_t rows : {4, 4, 6, 9}) {
    const Gradients expected = step(false, plain, rows);
    const Tensor next_draw = rand({3});
    const Gradients actual = step(true, recomputing, rows);
    for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(close_to(actual[i], expected[i], 1e-14));
    EXPECT_TRUE(same_bits(rand({3}), next_draw));
  }
  EXPECT_EQ(recomputing.stats().reused, 2);
}

TEST_F(Checkpoint, KeepsNoActivation) {
  const Tensor x = parameter(ones({1 << 18}));
  const auto deep = [](Tensor h) {
    for (int i = 0; i < 30; ++i) h = tanh(h);
    return h;
  };
  const auto held_by = [&](const std::function<Tensor()>& forward) {
    release_pool();
    const int64_t before = pool_bytes();
    const Tape tape;
    const Tensor y = forward();
    release_pool();
    return pool_bytes() - before;
  };
  EXPECT_LT(10 * held_by([&] { return checkpoint(deep, x); }), held_by([&] { return deep(x); }));
}

TEST_F(Checkpoint, IsDifferentiableTwiceAndUnderASubstitution) {
  const auto function = [&](const Tensors& in) -> Tensors {
    const Substitution substitution(w, in[1]);
    return checkpoint([this](const Tensor& h) { return sum(tanh(matmul(h, w))); }, in[0]);
  };
  const Tensors inputs{Draw(3).reals({2, 3}), Draw(4).reals({3, 3})};
  EXPECT_EQ(gradcheck(function, inputs).mismatch, "");
  EXPECT_EQ(gradcheck([&](const Tensors& in) { return vjp(function, in).product; }, inputs).mismatch, "");
}

/// The most that the pool holds during `step`, beyond what it held before.
int64_t peak_of(const std::function<void()>& step) {
  release_pool();
  const int64_t before = pool_bytes();
  step();
  return pool_bytes() - before;
}

TEST_F(Checkpoint, LowersThePeakCachedNestedAndAroundJit) {
  const Tensor shared = parameter(ones({64, 64}) / 64);
  const Tensor x = ones({4096, 64});
  const UnaryFunction layers = [&](Tensor h) {
    for (int i = 0; i < 4; ++i) h = sin(matmul(h, shared));
    return h;
  };
  const auto jitted = jit(layers);
  const auto repeated = [](const UnaryFunction& part, bool recomputes) -> UnaryFunction {
    return [part, recomputes](Tensor h) {
      for (int i = 0; i < 4; ++i) h = recomputes ? checkpoint(part, h) : part(h);
      return h;
    };
  };
  const auto peak = [&](const UnaryFunction& model, bool caches) {
    const Cell cell("train", {.cache = caches});
    const auto step = [&] {
      Tape tape(cell, x);
      tape.gradient(sum(model(x)), shared);
    };
    step();
    step();
    return peak_of(step);
  };
  for (const bool caches : {false, true}) {
    const int64_t plain = peak(repeated(repeated(layers, false), false), caches);
    const int64_t flat = peak(repeated(repeated(layers, false), true), caches);
    const int64_t nested = peak(repeated(repeated(layers, true), true), caches);
    EXPECT_LT(2 * flat, plain) << caches;
    EXPECT_LT(3 * nested, 2 * flat) << caches;
    EXPECT_LT(3 * peak(repeated(repeated(std::cref(jitted), true), true), caches), 2 * flat) << caches;
  }
}

TEST_F(Checkpoint, IsItsFunctionWhateverThatLeavesBehindOrFindsChanged) {
  CheckedCell cell;
  nn::Dropout drop(0.5);
  for (const int64_t rows : {2, 2, 3, 4}) {
    const Tensor x = Draw(rows).reals({rows, 3});
    const auto forward = [&](bool recomputes) {
      manual_seed(1);
      drop.train();
      Tensor penalty = zeros({}, {float64});
      Tensor h = x;
      for (double scale = 1; const Tensor& gain : {v, exp(v)}) {
        const UnaryFunction layer = [&](const Tensor& in) {
          const Tensor hidden = tanh(drop(in) * gain * scale);
          penalty += sum(square(hidden));
          return matmul(hidden, w);
        };
        h = recomputes ? checkpoint(layer, h) : layer(h);
        ++scale;
      }
      drop.eval();
      return sum(sin(h)) + penalty;
    };
    cell.step(x, {w, v}, [&] { return forward(true); });
    Tape tape;
    const Gradients expected = tape.gradient(forward(false), {w, v});
    for (size_t i = 0; i < 2; ++i) EXPECT_TRUE(close_to(cell.gradients[i], expected[i], 1e-14));
  }
  EXPECT_EQ(cell.stats().reused, 2);
}

TEST_F(Checkpoint, GivesNothingThroughAnUnusedResult) {
  const Tensor zero = parameter(zeros({2}));
  const Tensor used = parameter(ones({2}));
  const auto both = [&](const Tensors& in) -> Tensors { return {exp(in[0] * 0) * in[0] * 3, log(in[0] * zero)}; };
  Tape tape;
  const Gradients gradients = tape.gradient(sum(checkpoint(both, Tensors(used))[0]), {used, zero});
  EXPECT_TRUE(same_bits(gradients[used], full({2}, 3.0)));
  EXPECT_FALSE(gradients.reached(zero));
}

TEST_F(Checkpoint, RecomputesOpsWhoseSizesComeFromData) {
  CheckedCell cell;
  const auto positive_part = [&](const Tensor& h) {
    const Tensor chosen = masked_select(h * v, h > 0);
    return sum(sin(stack(unbind(stack({chosen, exp(chosen)})), 1)));
  };
  for (const int64_t rows : {2, 2, 5, 7, 1}) {
    const Tensor x = Draw(cell.draw.bits()).reals({rows, 3});
    cell.step(x, v, [&] { return checkpoint(positive_part, x); });
    Tape tape;
    EXPECT_TRUE(same_bits(cell.gradients[0], tape.gradient(positive_part(x), v)[0]));
  }
}

TEST_F(Checkpoint, WritesABufferOnceAndReadsItAsItWas) {
  const Tensor range = buffer(ones({}, {float64}));
  const UnaryFunction widening = [&](const Tensor& h) {
    range.copy_from(range * 2);
    return h * clone(range) * v;
  };
  const auto jitted = jit(widening);
  Tape tape;
  const Tensor y = checkpoint(UnaryFunction(std::cref(jitted)), checkpoint(widening, ones({3}, {float64})));
  EXPECT_TRUE(close_to(tape.gradient(sum(y), v)[0], 16 * v));
  EXPECT_EQ(range.item<int>(), 4);
}

TEST_F(Checkpoint, SeesALaterWriteToWhatItMustReadAgain) {
  const Tensor shift = ones({3}, {float64});
  const Cell cell;
  for (int step = 0; step < 2; ++step) {
    Tape tape(cell);
    const Tensor y = checkpoint([&](const Tensor& h) { return sum(sin(h + shift)); }, v);
    if (step == 0) {
      EXPECT_TRUE(same_bits(tape.gradient(y, v)[0], cos(v + 1)));
      continue;
    }
    shift.copy_from(0);
    EXPECT_THAT(error_of([&] { tape.gradient(y, v); }),
                HasSubstr("in a checkpoint, needs a float64[3] that was written"));
  }
}

TEST_F(Checkpoint, EndsWhenItsFunctionThrowsAndAllowsAGradientInside) {
  Tape tape;
  EXPECT_THAT(error_of([&] { checkpoint([](const Tensor& h) { return matmul(exp(h), ones({5, 5}, {float64})); }, v); }),
              HasSubstr("inner sizes"));
  const auto slope = [&](const Tensor& h) { return tape.gradient(sum(exp(sin(h))), h, {.differentiable = true})[0]; };
  const Tensor curvature = tape.gradient(sum(checkpoint(slope, v)), v)[0];
  EXPECT_TRUE(close_to(curvature, exp(sin(v)) * (square(cos(v)) - sin(v))));
}

}  // namespace
}  // namespace topcell::testing
