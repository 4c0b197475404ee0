// What a saved graph must not remember of the step that built it.

#include <cmath>
#include <set>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using enum Outcome;
using ::testing::HasSubstr;

std::vector<std::vector<double>> dropout_masks(bool cache) {
  const Cell cell("train", {.cache = cache});
  const Tensor x = parameter(ones({1000}));
  const Generator generator(5);
  std::vector<std::vector<double>> masks;
  for (int step = 0; step < 10; ++step) {
    Tape tape(cell);
    const Tensor first = dropout(x, 0.5, {.generator = generator});
    const Tensor second = dropout(x, 0.5, {.generator = generator});
    const Gradients gradients = tape.gradient(sum(first + second * 4), x);
    EXPECT_TRUE(same_bits(gradients[x], first + second * 4));
    masks.insert(masks.end(), {doubles(first), doubles(second)});
  }
  EXPECT_EQ(cell.stats().reused, cache ? 9 : 0);
  return masks;
}

TEST(Reuse, EachDropoutHasItsOwnMask) {
  const auto masks = dropout_masks(true);
  EXPECT_EQ(std::set(masks.begin(), masks.end()).size(), 20);
  EXPECT_EQ(masks, dropout_masks(false));
}

TEST(Reuse, AStepsResultsOutliveLaterSteps) {
  CheckedCell cell;
  auto step = value_and_grad([&](const Tensor& x) { return sum(exp(x * cell.bias)); }, cell.bias);
  for (int i = 0; i < 3; ++i) step(cell.draw.reals({2, 3}));
  const auto [loss, gradients] = step(cell.draw.reals({2, 3}));
  const auto before = std::pair(doubles(loss), doubles(gradients[0]));
  for (int i = 0; i < 4; ++i) step(cell.draw.reals({2, 3}));
  EXPECT_EQ(std::pair(doubles(loss), doubles(gradients[0])), before);
  EXPECT_EQ(step.cell().stats().reused, 7);
}

TEST(Reuse, AGradientThatIsAConstantOfTheGraphIsACopy) {
  CheckedCell cell;
  for (int i = 0; i < 4; ++i) {
    cell.step({}, cell.bias, [&] { return sum(-cell.bias); });
    cell.gradients[0].copy_from(9);
  }
  EXPECT_EQ(cell.stats().reused, 3);
}

TEST(Reuse, OverwritingASavedInputIsTheSameErrorAsUncached) {
  const Tensor x = parameter(ones({2, 2}));
  const Tensor weight = parameter(ones({2}));
  optim::SGD sgd(x);
  const auto step = [&](const Cell& cell, const std::function<void()>& write) {
    return error_of([&] {
      Tape tape(cell);
      const Tensor loss = sum(mul({x, {"model.cc", 31}}, weight));
      tape.finish();
      write();
      tape.gradient(loss, weight);
    });
  };
  const std::function<void()> writes[] = {[&] { x.copy_from(2); }, [&] { x(1).copy_from(3); },
                                          [&] { x.write<float>()[0] = 4; }, [&] { x.mark_written(); },
                                          [&] { sgd.step(Gradients(x, ones({2, 2}))); }};
  for (const auto& write : writes) {
    const Cell cell;
    const std::string error = step(Cell("off", {.cache = false}), write);
    EXPECT_THAT(error, HasSubstr("mul (model.cc:31) needs a float32[2, 2] that was written after the op used it"));
    for (int warmth = 0; warmth < 3; ++warmth) {
      EXPECT_EQ(step(cell, write), error);
      EXPECT_EQ(step(cell, [] {}), "no error");
    }
    EXPECT_EQ(cell.stats().reused, 2);
  }
}

TEST(Reuse, NumbersAreOperands) {
  CheckedCell cell;
  const auto divide = [&](double divisor) {
    cell.step({}, cell.bias, [&] { return sum(cell.bias / divisor); });
    return doubles(cell.gradients[0])[0];
  };
  EXPECT_EQ(divide(1), 1);
  EXPECT_EQ(divide(0.0), HUGE_VAL);
  EXPECT_EQ(divide(-0.0), -HUGE_VAL);
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(std::isnan(divide(NAN)));
  EXPECT_EQ(cell.stats().reused, 12);
  for (const double weight : {1, 1, 0}) cell.step({}, cell.bias, [&] { return sum(cell.bias * weight / 0.0); });
  EXPECT_TRUE(std::isnan(doubles(cell.gradients[0])[0]));
  EXPECT_EQ(cell.stats().reused, 14);
}

TEST(Reuse, StridesAreNotAssumed) {
  CheckedCell cell;
  for (int i = 0; i < 2; ++i) cell.batch(4);
  const Tensor wide = cell.draw.reals({9, 9});
  EXPECT_EQ(cell.dense(transpose(cell.draw.reals({4, 4}))), reused);
  EXPECT_EQ(cell.dense(wide(Slice(1, 9, 2), Slice(3, 7))), reused);
  EXPECT_EQ(cell.dense(expand(cell.draw.reals({4, 1}), {4, 4})), reused);
}

TEST(Reuse, ClosuresAreThisSteps) {
  CheckedCell cell;
  for (const double scale : {2, 3, 5, 7}) {
    const Tensor x = ones({scale < 4 ? 2 : scale == 5 ? 3 : 1}, {float64});
    cell.step(x, x, [&] {
      const Tensor hooked = hook(x, [scale](const Tensor& gradient) { return gradient * scale; });
      const auto backward = [scale](const BackwardArguments& a) { return a.seeds[0] + scale; };
      return sum(custom_gradient(hooked, [](const Tensors& in) { return exp(in[0]); }, backward)[0]);
    });
    EXPECT_EQ(doubles(cell.gradients[0])[0], (1 + scale) * scale);
  }
  EXPECT_EQ(text_of(cell.stats()), "train: 4 steps, 1 recorded, 1 rebuilt, 2 reused, 0 interpreted\n");
}

TEST(Reuse, EqualHooksAreEachCalledOnceInReverseOrder) {
  const Cell cell;
  const Tensor x = parameter(ones({2}));
  for (int i = 0; i < 3; ++i) {
    std::string calls;
    const auto note = [&](char name) { return [&, name](const Tensor& g) { return calls += name, g; }; };
    Tape tape(cell);
    const Tensor a = hook(x, note('a'));
    const Tensor b = hook(x, note('b'));
    tape.gradient(sum(hook(a + b, note('c'))), x);
    EXPECT_EQ(calls, "cba");
  }
}

TEST(Reuse, AHookThatWritesToASavedValueIsCaughtWhereTheUncachedPassCatchesIt) {
  const Tensor x = parameter(ones({2}));
  const Tensor factor = ones({2});
  const auto write = [&](const Tensor& gradient) { return factor.copy_from(factor + 1), gradient; };
  CheckedCell cell;
  for (int i = 0; i < 3; ++i) {
    EXPECT_THAT(error_of([&] { cell.step({}, x, [&] { return sum(hook(x * factor, write)); }); }),
                HasSubstr("was written after the op used it"));
    cell.step({}, x, [&] { return factor.copy_from(i), sum(hook(x, write) * factor); });
    EXPECT_EQ(doubles(cell.gradients[0])[0], i);
  }
}

TEST(Reuse, AnExceptionInAStepLeavesTheCellSound) {
  CheckedCell cell;
  const auto step = [&](int64_t width, bool hook_throws) {
    const Tensor x = cell.draw.reals({2, width});
    const auto change = [&](const Tensor& gradient) { return hook_throws ? throw Error("hook") : gradient; };
    return cell.step(x, cell.weight, [&] { return sum(hook(matmul(exp(x), cell.weight), change)); });
  };
  EXPECT_EQ(step(4, false), recorded);
  EXPECT_THAT(error_of([&] { step(5, false); }), HasSubstr("inner sizes must match"));
  EXPECT_EQ(step(4, false), reused);
  EXPECT_EQ(error_of([&] { step(4, true); }), "hook");
  EXPECT_EQ(step(4, false), reused);
  EXPECT_EQ(cell.stats().steps, 3);
}

TEST(Reuse, AnOpThatFailedLeavesNoNode) {
  CheckedCell cell;
  for (const bool fails : {false, true}) {
    cell.step({}, cell.bias, [&] {
      if (fails) error_of([&] { matmul(cell.weight, cell.weight); });
      return sum(cell.bias);
    });
  }
  EXPECT_EQ(cell.stats().reused, 1);
}

TEST(Reuse, FreezingAndThawingSwitchBetweenPaths) {
  CheckedCell cell;
  for (const Outcome outcome : {recorded, reused}) {
    for (const bool trainable : {true, false}) {
      cell.weight.set_trainable(trainable);
      EXPECT_EQ(cell.batch(2), outcome);
      EXPECT_EQ(cell.gradients.reached(cell.weight), trainable);
    }
  }
}

TEST(Reuse, AStepOfSeveralGradientsCountsOnceUnderTheDearest) {
  CheckedCell cell;
  const auto step = [&](const Tensors& wrts) {
    Tape tape(cell);
    const Tensor loss = sum(cell.weight * cell.bias);
    for (const Tensor& wrt : wrts) tape.gradient(loss, wrt, {.keep = true});
    return tape.outcome();
  };
  EXPECT_EQ(step({cell.bias, cell.bias}), reused);
  EXPECT_EQ(step({cell.bias, cell.weight}), recorded);
  EXPECT_EQ(step({cell.weight, cell.bias}), reused);
  EXPECT_EQ(step({}), none);
  EXPECT_EQ(text_of(cell.stats()), "train: 3 steps, 2 recorded, 0 rebuilt, 1 reused, 0 interpreted\n");
}

TEST(Reuse, ARecordedGradientHasTheSameNodesAtEverySize) {
  const Cell cell("penalty");
  const auto step = [&](int64_t rows, int64_t weights) {
    const Tensor weight = parameter(Draw(rows).reals({weights, 3}));
    const Tensor x = Draw().reals({rows, 3});
    Tape uncached;
    Tape tape(cell, x);
    uncached.watch(x);
    tape.watch(x);
    const Tensor slope = tape.gradient(sum(tanh(x * weight)), x, {.differentiable = true})[0];
    EXPECT_EQ(tape.outcome(), none);
    const Tensor penalty = sum(square(slope));
    EXPECT_TRUE(same_bits(tape.gradient(penalty, weight)[0], uncached.gradient(penalty, weight)[0]));
    return tape.outcome();
  };
  EXPECT_EQ(step(1, 1), recorded);
  EXPECT_EQ(step(4, 1), rebuilt);
  EXPECT_EQ(step(4, 4), rebuilt);
  EXPECT_EQ(step(1, 5), reused);
}

}  // namespace
}  // namespace topcell::testing
