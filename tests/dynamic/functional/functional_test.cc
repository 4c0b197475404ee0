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

class FiniteCheck : public ::testing::Test {
 protected:
  FiniteCheck() { set_checks_finite(true); }
  ~FiniteCheck() override { set_checks_finite(false); }
};

TEST_F(FiniteCheck, NamesTheFirstForwardOp) {
  const Tensor x = reals({0, -1});
  EXPECT_THAT(whole_error_of([&] { exp(log(x)); }), HasSubstr("log(float64[2]): gives NaN (functional_test.cc:"));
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

}  // namespace
}  // namespace topcell::testing
