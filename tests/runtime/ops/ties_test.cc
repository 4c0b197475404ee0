// Elementwise ops at their ties, limits and special values, where the answers are PyTorch's.

#include <gmock/gmock.h>

#include <cfloat>

#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Ties, HardActivationsTakeTheOuterSlope) {
  const Tensor x = tensor({-3.0, 0.0, 3.0, 6.0}, {float64});
  EXPECT_THAT(doubles(slope_of(relu6)(x)), ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(doubles(slope_of(hardsigmoid)(x)), ElementsAre(0, 1.0 / 6, 0, 0));
  EXPECT_THAT(doubles(slope_of(hardswish)(x)), ElementsAre(0, 0.5, 1, 1));
  EXPECT_THAT(doubles(relu6(tensor({-1, 4, 9}))), ElementsAre(0, 4, 6));
}

TEST(Ties, FmaxPassesOverNaN) {
  const Tensor a = tensor({1.0, NAN, 1.0}), b = tensor({1.0, 2.0, NAN});
  EXPECT_THAT(doubles(fmax(a, b) + fmin(a, b)), ElementsAre(2, 4, 2));
  EXPECT_THAT(doubles(slope_of([&](const Tensor& x) { return fmax(x, b); })(a)), ElementsAre(1, 0, 1));
}

TEST(Ties, SignsOfZeroCount) {
  EXPECT_THAT(doubles(copysign(2, tensor({0.0, -0.0}))), ElementsAre(2, -2));
  EXPECT_THAT(doubles(signbit(trunc(tensor({-0.5, 0.5})))), ElementsAre(1, 0));
}

TEST(Ties, FmodsGradientUsesTheTrueQuotient) {
  EXPECT_THAT(doubles(slope_of([](const Tensor& b) { return fmod(1, b); })(tensor({0.1}, {float64}))), ElementsAre(-9));
}

TEST(Ties, ExactCasesAreExact) {
  EXPECT_THAT(doubles(lerp(tensor({1e20, 1e20}), ones(2), tensor({1.0, 0.0}))), ElementsAre(1, 1e20F));
  EXPECT_THAT(doubles(exp2(tensor({-149, 10, 127}))), ElementsAre(0x1p-149, 1024, 0x1p127));
  EXPECT_THAT(doubles(log10(tensor({1, 1000, 1000000}))), ElementsAre(0, 3, 6));
  EXPECT_THAT(doubles(nan_to_num(tensor({NAN, INFINITY, -INFINITY}))), ElementsAre(0, FLT_MAX, -FLT_MAX));
}

TEST(Ties, BadArgumentsAreNamed) {
  const Tensor x = ones({2, 3});
  EXPECT_THAT(error_of([&] { glu(x); }), HasSubstr("the size of dim -1 must be even"));
  EXPECT_THAT(error_of([&] { prelu(x, ones(2)); }), HasSubstr("prelu(float32[2, 3], float32[2]): the weight"));
  EXPECT_THAT(error_of([&] { hardtanh(x, 1, -1); }), HasSubstr("min_val must be at most max_val"));
  EXPECT_THAT(error_of([&] { celu(x, 0); }), HasSubstr("alpha must not be 0"));
  EXPECT_THAT(error_of([&] { bitwise_left_shift(x, 1); }), HasSubstr("is not defined for float32"));
  EXPECT_THAT(error_of([&] { fmod(tensor({1}), 0); }), HasSubstr("integer division by zero"));
}

}  // namespace
}  // namespace topcell::testing
