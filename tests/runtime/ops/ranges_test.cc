// Numbers beyond a dtype's range, and the ends of sequences.

#include <gmock/gmock.h>

#include <cfloat>

#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Ranges, AComparisonWithAnyIntegerIsRight) {
  const std::pair<DType, int64_t> numbers[] = {{uint8, 263}, {uint8, -249}, {int32, 7 + (int64_t{1} << 32)}};
  for (const auto& [dtype, number] : numbers) {
    const Tensor x = tensor({7}, {dtype}), held = scalar(number);
    const double above = number > 0, below = number < 0;
    for (const Operand& other : {Operand(number), Operand(held)}) {
      EXPECT_THAT(doubles(cat({eq(x, other), ne(x, other), lt(x, other), le(x, other), gt(x, other), ge(other, x)})),
                  ElementsAre(0, 1, above, above, below, above));
    }
  }
}

TEST(Ranges, AComparisonWithAnyRealIsRight) {
  const Tensor x = tensor({0.0, HUGE_VAL});
  EXPECT_THAT(doubles(cat({x == 1e100, x > 1e100, x < 1e-100})), ElementsAre(0, 0, 0, 1, 1, 0));
}

TEST(Ranges, ArithmeticGivesAResultThatFits) {
  const Tensor bytes = tensor({5, 200}, {uint8});
  EXPECT_TRUE(same_bits(bytes + -1, tensor({4, 199}, {uint8})));
  EXPECT_TRUE(same_bits(bytes & ~1, tensor({4, 200}, {uint8})));
  EXPECT_TRUE(same_bits(bytes % 259, bytes));
  EXPECT_TRUE(same_bits(minimum(bytes, 256), bytes));
  EXPECT_TRUE(same_bits(maximum(-1, bytes), bytes));
  EXPECT_TRUE(same_bits(floor_divide(bytes, 256), zeros_like(bytes)));
  const OfTensor shrunk = [](const Tensor& x) { return x * 1e-60; };
  EXPECT_EQ(shrunk(ones(1)).dtype(), float32);
  EXPECT_TRUE(has_digits_of(shrunk(tensor({1e30})), {1e-30}));
  EXPECT_TRUE(has_digits_of(tensor({0.0, 1e-30}) * 1e60, {0, 1e30}));
  EXPECT_TRUE(has_digits_of(slope_of([&](const Tensor& x) { return shrunk(x) * 1e30; })(ones(1)), {1e-30}));
  EXPECT_TRUE(has_digits_of(clamp(tensor({-3.0, 3.0}), 0, DBL_MAX), {0, 3}));
}

TEST(Ranges, ANumberThatDoesNotFitIsRefused) {
  const Tensor bytes = tensor({5, 200}, {uint8}), flags = bytes > 9;
  const std::function<void()> calls[] = {
      [&] { bytes + 256; },
      [&] { bytes * -1; },
      [&] { bytes - scalar(257); },
      [&] { pow(bytes, 256); },
      [&] { maximum(to(bytes, int32), INT64_MAX); },
      [&] { where(flags, bytes, scalar(256)); },
      [&] { clamp(bytes, scalar(-1)); },
      [&] { masked_fill(bytes, flags, scalar(256)); },
      [&] { masked_fill(ones(2), flags, -1e39); },
      [&] { bytes.copy_from(-1); },
      [&] { index_put(bytes, {0}, 256); },
      [&] { return index_update(bytes, {0}, 256); },
      [&] { pad(bytes, {1, 1}, {.value = 256}); },
      [&] { full_like(bytes, 256); },
      [] { full(2, 65520, {float16}); },
      [] { full(2, NAN, {int32}); },
      [] { scalar(0x1p63, {int64}); },
      [] { scalar(1e39); },
      [] { tensor({1, 256}, {uint8}); },
      [] { tensor(std::vector<int64_t>{1, int64_t{1} << 31}, {int32}); },
      [] { arange(257, {uint8}); },
      [] { arange(-2.0, 2.0, {uint8}); },
      [] { linspace(0, 256, 2, {uint8}); },
      [] { linspace(0, 1e19, 2, {int64}); },
      [] { linspace(0, 1e39, 2); },
  };
  for (const auto& call : calls) EXPECT_THAT(error_of(call), HasSubstr("does not fit in")) << "call " << &call - calls;
  EXPECT_THAT(doubles(bytes), ElementsAre(5, 200));
}

TEST(Ranges, TheLimitsOfADtypeFit) {
  EXPECT_THAT(doubles(tensor({0.0, 255.5}, {uint8})), ElementsAre(0, 255));
  EXPECT_THAT(doubles(tensor({INT32_MIN, INT32_MAX}, {int32})), ElementsAre(INT32_MIN, INT32_MAX));
  EXPECT_EQ(scalar(INT64_MAX).item<int64_t>(), INT64_MAX);
  EXPECT_THAT(doubles(tensor({3.4028235e38, -HUGE_VAL})), ElementsAre(FLT_MAX, -HUGE_VAL));
  EXPECT_EQ(scalar(65519, {float16}).item<double>(), 65504);
  EXPECT_EQ(arange(256, {uint8})(-1).item<int>(), 255);
}

TEST(Ranges, ArangeCountsItsStepsAsTheyWereWritten) {
  for (int first = -12; first <= 12; ++first) {
    for (const int step : {1, 3, 7, -1, -7}) {
      for (int count = 1; count <= 12; ++count) {
        const double end = (first + step * count) / 10.0;
        for (const DType dtype : {float32, float64}) {
          EXPECT_EQ(arange(first / 10.0, end, step / 10.0, {dtype}).numel(), count) << first << ' ' << step;
        }
      }
    }
  }
  EXPECT_EQ(arange(0, 1 + 1e-12, 0.5).numel(), 3);
  EXPECT_EQ(arange(1, 1 + DBL_EPSILON, 1).numel(), 1);
}

TEST(Ranges, ArangeDoesNotRoundToItsEnd) {
  EXPECT_THAT(doubles(arange(0, 1 + 1e-12, 0.5)), ElementsAre(0, 0.5, 1 - 0x1p-24));
  EXPECT_THAT(doubles(arange(0, -1 - 1e-12, -0.5)), ElementsAre(0, -0.5, 0x1p-24 - 1));
  EXPECT_LT(max(arange(0x1p53, 0x1p53 + 4, 0.5, {float64})).item<double>(), 0x1p53 + 4);
}

TEST(Ranges, ASequenceMaySpanMoreThanItsDtypeHolds) {
  EXPECT_THAT(doubles(linspace(-DBL_MAX, DBL_MAX, 2, {float64})), ElementsAre(-DBL_MAX, DBL_MAX));
  EXPECT_THAT(doubles(linspace(-DBL_MAX, DBL_MAX, 3, {float64})), ElementsAre(-DBL_MAX, 0, DBL_MAX));
  EXPECT_TRUE(has_digits_of(arange(-1.5e308, 1.6e308, 1e308, {float64}), {-1.5e308, -0.5e308, 0.5e308, 1.5e308}));
}

TEST(Ranges, IntegerLinspaceIsExact) {
  const int64_t large = (int64_t{1} << 60) + 1;
  EXPECT_THAT(linspace(large, large + 4, 3, {int64}).to_vector<int64_t>(), ElementsAre(large, large + 2, large + 4));
  EXPECT_THAT(linspace(INT64_MIN, INT64_MAX, 3, {int64}).to_vector<int64_t>(), ElementsAre(INT64_MIN, 0, INT64_MAX));
  EXPECT_THAT(linspace(0.5, large, 2, {int64}).to_vector<int64_t>(), ElementsAre(0, large));
  EXPECT_THAT(doubles(linspace(-3, 4, 5, {int32})), ElementsAre(-3, -1, 0, 2, 4));
  EXPECT_THAT(doubles(linspace(3, 9, 1, {uint8})), ElementsAre(3));
}

}  // namespace
}  // namespace topcell::testing
