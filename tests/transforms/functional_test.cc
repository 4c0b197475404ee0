#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Tensor reals(const detail::Nested& values) { return tensor(values, {float64}); }

/// (x0 x1, x1³, x0)
Tensor curve(const Tensor& x) {
  const Tensors parts = unbind(x);
  return stack({parts[0] * parts[1], parts[1] * parts[1] * parts[1], parts[0]});
}

Tensor total(const Tensor& x) { return sum(curve(x)); }

TEST(Functional, GivesTheDerivativesOfACurve) {
  const Tensor x = reals({2, 3});
  EXPECT_TRUE(same_bits(jacobian(curve, x), reals({{3, 2}, {0, 27}, {1, 0}})));
  EXPECT_TRUE(same_bits(hessian(total, x), reals({{0, 1}, {1, 18}})));
  const auto [value, pulled] = vjp(curve, x, reals({1, 10, 100}));
  EXPECT_TRUE(same_bits(value, reals({6, 27, 2})));
  EXPECT_TRUE(same_bits(pulled, reals({103, 272})));
  EXPECT_TRUE(same_bits(jvp(curve, x, reals({1, 10})).product, reals({23, 270, 1})));
  EXPECT_TRUE(same_bits(hvp(total, x, reals({1, 10})).product, reals({10, 181})));
  EXPECT_EQ(hvp(total, x, x).value.item<double>(), 35);
}

TEST(Functional, TakesListsWithRepeatedIntegerAndUnusedEntries) {
  const Tensor x = reals({2, 3});
  const Tensors inputs{x, x, tensor({5, 7}), x};
  const auto function = [](const Tensors& v) -> Tensors { return {v[0] * v[1] * v[1] * v[2], v[2] + 1}; };
  const Tensors pulled = vjp(function, inputs, {ones_like(x), Tensor()}).product;
  EXPECT_TRUE(same_bits(pulled[0], reals({20, 63})));
  EXPECT_TRUE(same_bits(pulled[1], reals({40, 126})));
  EXPECT_TRUE(same_bits(pulled[3], reals({0, 0})));
  EXPECT_TRUE(same_bits(jvp(function, inputs, {ones_like(x), ones_like(x), Tensor(), x}).product[0], reals({60, 189})));
  EXPECT_EQ(jacobian(function, inputs)[1][0].shape(), Ints({2, 2}));
  EXPECT_EQ(jacobian([](const Tensor& v) { return v * 2; }, zeros({0})).shape(), Ints({0, 0}));
}

TEST(Functional, IsDifferentiatedAndCachedInsideAStep) {
  const Tensor w = parameter(reals(3));
  const Cell cell;
  for (const int64_t rows : {2, 2, 5, 7}) {
    const Tensor x = full({rows}, 2.0, {float64});
    Tape tape(cell, x);
    const Tensor slope = jvp([&](const Tensor& v) { return w * w * v * v; }, x, ones_like(x)).product;
    EXPECT_EQ(tape.gradient(sum(slope), w)[0].item<double>(), 24.0 * double(rows));  // 2 w · 2 x
  }
  EXPECT_EQ(cell.stats().reused, 2);
}

TEST(Gradcheck, PassesARightGradientAndNamesAWrongOne) {
  const Tensor x = reals({0.5, -1.5});
  EXPECT_TRUE(gradcheck(curve, x));
  const auto doubled = [](const Tensor& v) { return hook(v, [](const Tensor& dy) { return 2 * dy; }); };
  EXPECT_EQ(gradcheck(doubled, x).mismatch,
            "element 0 of output 0 by element 0 of input 0: the gradient is 2, but differences give 1");
  const Tensor w = parameter(x);
  EXPECT_FALSE(gradcheck([&](const Tensor&) { return doubled(w); }, w));
  EXPECT_TRUE(gradcheck([&](const Tensor&) { return w * w; }, w));
  EXPECT_THAT(error_of([] { gradcheck(curve, ones({2})); }), HasSubstr("need float64"));
}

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

TEST_F(Checkpoint, WritesABufferOnceAndSeesALaterWriteToAMask) {
  const Tensor calls = buffer(scalar(0));
  const Tensor mask = ones({3}, {float64});
  const UnaryFunction counted = [&](const Tensor& h) {
    {
      const Pause pause;
      calls.copy_from(calls + 1);
    }
    return sum(h * mask);
  };
  Tape first;
  EXPECT_TRUE(same_bits(first.gradient(checkpoint(counted, v), v)[0], mask));
  EXPECT_EQ(calls.item<int>(), 1);
  Tape second;
  const Tensor y = checkpoint(counted, v);
  mask.copy_from(0);
  EXPECT_THAT(error_of([&] { second.gradient(y, v); }), AllOf(HasSubstr("checkpoint"), HasSubstr("written")));
}

class FiniteCheck : public ::testing::Test {
 protected:
  FiniteCheck() { set_checks_finite(true); }
  ~FiniteCheck() override { set_checks_finite(false); }
};

TEST_F(FiniteCheck, NamesTheFirstForwardOp) {
  const Tensor x = reals({0, -1});
  EXPECT_THAT(error_of([&] { exp(log(x)); }), HasSubstr("log(float64[2]): gives NaN (functional_test.cc:"));
  EXPECT_THAT(error_of([&] { 1 / x; }), HasSubstr("div(1, float64[2]): gives an infinity"));
  EXPECT_EQ(error_of([&] { exp(masked_fill(x, x < 0, -HUGE_VAL)); }), "no error");
}

TEST_F(FiniteCheck, NamesTheOpWhoseGradientIsFirst) {
  const Tensor x = parameter(reals({0, 4}));
  const Cell cell;
  Tape tape(cell);
  const Tensor y = sum(sqrt(x * 2));
  EXPECT_THAT(error_of([&] { tape.gradient(y, x); }),
              AllOf(HasSubstr("the gradient of sqrt (functional_test.cc:"), HasSubstr("gives an infinity")));
}

TEST(Recomputation, RefusesAFunctionThatHasChangedByTheBackwardPass) {
  const Tensor x = parameter(ones(100));
  nn::Dropout drop(0.5);
  double scale = 2;
  for (const bool changes_mode : {false, true}) {
    Tape tape;
    const Tensor loss = sum(checkpoint([&](const Tensor& input) { return drop(input) * scale; }, x));
    changes_mode ? drop.eval() : static_cast<void>(++scale);
    EXPECT_THAT(error_of([&] { tape.gradient(loss, x); }), HasSubstr("checkpoint: the function gave other values"));
  }
}

}  // namespace
}  // namespace topcell::testing
