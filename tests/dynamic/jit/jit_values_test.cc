#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "runtime/dispatch/op_table.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

TEST(JitNumbers, ChangeWithoutATrace) {
  const auto step = jit([](const Tensor& x, const Tensor& rate, const Tensor& count, const Tensor& flips) {
    return where(flips, -x, x).narrow(0, count, 2) * rate;
  });
  const Tensor x = arange(5.0);
  EXPECT_TRUE(same_bits(step(x, 0.1, 0, false), x.narrow(0, 0, 2) * 0.1));
  EXPECT_TRUE(same_bits(step(x, 0.3F, size_t{3}, true), -x.narrow(0, 3, 2) * 0.3F));
  EXPECT_EQ(step.traces(), 1);
}

/// A call that the op refuses with a host's number is left out.
void expect_as_with_a_number(const OpEntry& entry, const Tensor& x, Scalar number, bool number_is_first) {
  const auto apply = [&](const Argument& tensor, const Argument& other) {
    return entry.call(number_is_first ? std::array{other, tensor} : std::array{tensor, other})[0];
  };
  Tensor expected;
  if (error_of([&] { expected = apply(x, number); }) != "no error") return;
  const auto jitted = jit([&](const Tensor& tensor, const Tensor& other) { return apply(tensor, other); });
  EXPECT_TRUE(same_bits(jitted(x, number), expected))
      << entry.name << " of " << op::to_text(x) << (number_is_first ? " after " : " and ") << op::to_text(number);
}

TEST(JitNumbers, PromoteLikeNumbersInEveryOpOfTwoOperands) {
  Tensors samples;
  for (const DType dtype : {uint8, int32, bfloat16, float32, float64}) {
    samples = join(samples, Tensors{scalar(3, dtype), tensor({1, 3}, dtype)});
  }
  for (const OpEntry& entry : op_table().ops) {
    if (entry.parameters != "input, other") continue;
    for (const Tensor& x : samples) {
      for (const Scalar number : {Scalar(0.1), Scalar(2)}) {
        for (const bool number_is_first : {false, true}) expect_as_with_a_number(entry, x, number, number_is_first);
      }
    }
  }
}

TEST(JitNumbers, AreWorkedOnInFullPrecisionAndStayNumbers) {
  const auto corrected = jit([](const Tensor& x, const Tensor& beta, const Tensor& step) {
    return x / sqrt(1 - pow(beta, step)) * -square(beta) * (step / 3);
  });
  for (const Tensor& x : {scalar(0.7), tensor({0.7}, bfloat16), tensor({7})}) {
    EXPECT_TRUE(same_bits(corrected(x, 0.999, 2), x / std::sqrt(1 - 0.999 * 0.999) * -(0.999 * 0.999) * (2 / 3.0)));
  }
}

TEST(JitNumbers, StayNumbersWhenOneIsChosen) {
  const auto scaled = jit([](const Tensor& x, const Tensor& rate, const Tensor& step) {
    return x * clamp(rate, 0.0, 1.0) * where(step < 5, rate, 0.3) * fmin(rate, 0.7) * fmax(rate, 0.7);
  });
  for (const Tensor& x : {scalar(0.7), tensor({0.7}, float64)}) {
    EXPECT_TRUE(same_bits(scaled(x, 0.1, 9), x * 0.1 * 0.3 * 0.1 * 0.7));
  }
  const auto masked = jit([](const Tensor& mask, const Tensor& rate) { return where(mask, rate, 0.0); });
  EXPECT_TRUE(same_bits(masked(tensor({true, false}), 0.1), tensor({0.1, 0.0})));
}

TEST(JitNumbers, StayNumbersWhereverTheFunctionRuns) {
  const auto scaled = jit([](const Tensor& x, const Tensor& factor) { return x * factor; });
  const Tensor x = scalar(3.0);
  const auto nested = jit([&](const Tensor& a, const Tensor& factor) { return scaled(scaled(a, factor), 2.5); });
  EXPECT_TRUE(same_bits(nested(x, 0.1), x * 0.1 * 2.5));
  const auto in_checkpoint = [&](const Tensor& a) { return scaled(a, 0.1); };
  EXPECT_TRUE(same_bits(checkpoint(in_checkpoint, x), x * 0.1));
  std::thread([&] { EXPECT_TRUE(same_bits(scaled(x, 0.2), x * 0.2)); }).join();
  const OpOverride calls_the_function("mul", &OpCall::original);
  EXPECT_TRUE(same_bits(scaled(x, 0.1), x * 0.1));
}

TEST(JitNumbers, AreOrdinaryTensorsAfterTheCall) {
  const Tensor half = jit([](const Tensor& number) { return number / 2; })(1);
  EXPECT_TRUE(same_bits(half * scalar(1.0), scalar(0.5, float64)));
  const auto fails = jit([](const Tensor& number) { return number.reshape({2}); });
  EXPECT_THROW(fails(1.0), Error);
  EXPECT_EQ(detail::thread_state.numbers, nullptr);
}

TEST(JitNumbers, GiveTheRightDerivativesOnACell) {
  const auto cubic = jit([](const Tensor& x, const Tensor& factor) { return sum(factor * x * x * x); });
  const Tensor x = parameter(tensor({2.0}));
  const Cell cell;
  for (const double factor : {1.0, 0.5, 3.0}) {
    Tape tape(cell);
    const Tensor slope = tape.gradient(cubic(x, factor), x, {.differentiable = true})[0];
    EXPECT_EQ(slope.item<double>(), 12 * factor);
    EXPECT_EQ(tape.gradient(sum(slope), x)[0].item<double>(), 12 * factor);
  }
  for (const double factor : {1.0, 0.5, 3.0}) {
    Tape tape(cell);
    EXPECT_EQ(tape.gradient(cubic(x, factor), x)[0].item<double>(), 12 * factor);
  }
  EXPECT_EQ(cubic.traces(), 1);
  EXPECT_GE(cell.stats().reused, 2);
}

TEST(JitResults, KeepTheirStructure) {
  const auto parts = jit([](const Tensor& x) {
    return std::tuple(std::pair(x + 1, x + 2), std::vector{x + 3, x + 4, x + 5}, std::array{x + 6, x + 7});
  });
  for (const int start : {0, 10}) {
    const auto [pair, list, array] = parts(scalar(start));
    ASSERT_EQ(list.size(), 3);
    const Tensor all = stack({pair.first, pair.second, list[0], list[1], list[2], array[0], array[1]});
    EXPECT_TRUE(same_bits(all, arange(1, 8) + start));
  }
  EXPECT_EQ(parts.traces(), 1);
}

TEST(JitResults, PassGradientsFromEachPart) {
  const auto both = jit([](const Tensor& x) { return std::pair(x * x, 3 * x); });
  const Tensor x = parameter(scalar(2.0));
  Tape tape;
  const auto [squared, tripled] = both(x);
  EXPECT_EQ(tape.gradient(squared + 10 * tripled, x)[0].item<int>(), 34);
}

}  // namespace
}  // namespace topcell::testing
