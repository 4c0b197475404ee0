// Each use of a tensor counts as the tensor was at that use.

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <topcell/dlpack.h>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

/// `w` times `x`, with `w` frozen meanwhile.
Tensor frozen_product(const Tensor& w, const Tensor& x) {
  w.set_trainable(false);
  Tensor product = w * x;
  w.set_trainable(true);
  return product;
}

TEST(Freezing, LeavesOutTheUsesOfAFrozenParameterInAnyOrder) {
  const Tensor w = parameter(scalar(2.0));
  const Cell cell;
  for (int step = 0; step < 16; ++step) {
    Tape tape(cell);
    Tensor total = w * 1000;
    int expected = 1000;
    for (int use = 0, factor = 1; use < 3; ++use, factor *= 10) {
      const bool is_frozen = (step >> use & 1) != 0;
      total += is_frozen ? frozen_product(w, scalar(factor)) : w * factor;
      expected += is_frozen ? 0 : factor;
    }
    w.set_trainable(step < 8);
    EXPECT_EQ(tape.gradient(total, w)[0].item<int>(), expected);
    w.set_trainable(true);
  }
  EXPECT_EQ(cell.stats().reused, 8);
}

TEST(Freezing, HoldsInSecondDerivatives) {
  const Tensor w = parameter(scalar(2.0)), x = parameter(scalar(3.0));
  Tape tape;
  const Tensor frozen = frozen_product(w, x);
  const Tensor live = w * x * 10;
  for (const bool is_trainable : {true, false}) {
    w.set_trainable(is_trainable);
    const Tensor slope = tape.gradient(frozen + live, x, {.differentiable = true})[0];
    EXPECT_EQ(slope.item<int>(), 22);
    EXPECT_EQ(tape.gradient(slope, w, {.keep = true})[0].item<int>(), 10);
  }
}

TEST(Freezing, CountsTheFrozenUsesOfAParameterThatIsWatchedWhileFrozen) {
  const Tensor w = parameter(scalar(2.0));
  Tape tape;
  const Tensor live = w * 3;
  w.set_trainable(false);
  tape.watch(w);
  EXPECT_EQ(tape.gradient(live + w * 5, w)[0].item<int>(), 8);
}

TEST(EarlyView, IsRefusedWhereTheGradientWouldStopAtIt) {
  const Tensor w = parameter(ones({2, 2})), other = parameter(ones({2}));
  const Tensor tied = buffer(w.transpose())(0), constant = w.detach()(0), product = w(0) * 1;
  const auto jitted = jit([&](const Tensor& x) { return x * tied; });
  const auto gradient = [&](const std::function<Tensor()>& term, const Tensors& wrt) {
    Tape tape;
    return tape.gradient(sum(term()) + sum(w * other), wrt)[0];
  };
  for (const std::function<Tensor()>& term :
       {std::function([&] { return tied * 2; }), std::function([&] { return jitted(other); })}) {
    EXPECT_THAT(error_of([&] { gradient(term, {other, w}); }),
                HasSubstr("a view of entry 1 of wrt, float32[2, 2], that was made before"));
    EXPECT_EQ(error_of([&] { gradient(term, other); }), "no error");
  }
  EXPECT_TRUE(same_bits(gradient([&] { return constant + product + detach(tied) + (tied > 0); }, w), ones({2, 2})));
  w.set_trainable(false);
  EXPECT_TRUE(same_bits(gradient([&] { return Tensor(tied); }, {w, other}), zeros({2, 2})));
}

TEST(EarlyView, IsRefusedInsideATrace) {
  const Tensor w = parameter(ones({2, 2}));
  const auto slope = jit([&](const Tensor& x) {
    const Tensor tied = w.transpose();
    Tape tape;
    return tape.gradient(sum(w * x + tied), w)[0];
  });
  EXPECT_THAT(error_of([&] { slope(ones({})); }), HasSubstr("made before this tape opened"));
}

TEST(Unreached, IsAnErrorOnlyIfEveryParameterIs) {
  const Tensor used = parameter(ones({})), idle = parameter(ones({}));
  const Cell cell;
  for (int step = 0; step < 2; ++step) {
    Tape tape(cell);
    const Tensor loss = used * 2;
    EXPECT_THAT(error_of([&] { tape.gradient(loss, idle, {.keep = true}); }),
                HasSubstr("none of the parameters in wrt"));
    EXPECT_FALSE(tape.gradient(loss, idle, {.keep = true, .allow_unreached = true}).reached(idle));
    EXPECT_FALSE(tape.gradient(loss, {used, idle}).reached(idle));
  }
  EXPECT_FALSE(
      value_and_grad([&] { return used * 2; }, idle, Cell("unreached"), {.allow_unreached = true})().gradients.reached(
          0));
}

TEST(HostMemory, IsReadAsItWasAtEachUse) {
  const Tensor w = parameter(ones({2}));
  float memory[2] = {};
  const Tensor batch = wrap(memory, {2});
  const UnaryFunction plain = [&](const Tensor& x) { return sum(square(x.unsqueeze(0) * w)) / 2; };
  const auto jitted = jit(plain);
  const UnaryFunction recomputed = [&](const Tensor& x) { return checkpoint(plain, x); };
  for (const UnaryFunction& term : {plain, UnaryFunction(std::cref(jitted)), recomputed}) {
    CheckedCell cell;
    for (const float last : {3.0F, 4.0F, 2.0F, 5.0F}) {
      const auto forward = [&] {
        Tensor loss = zeros({});
        for (const float value : {1.0F, 2.0F, last}) {
          memory[0] = value;
          loss += term(batch) + sum(batch * w);
        }
        memory[0] = -1;
        return loss;
      };
      cell.step({}, w, forward);
      EXPECT_TRUE(same_bits(cell.gradients[0], tensor({8 + last * last + last, 0.0F})));
    }
  }
}

TEST(HostMemory, HasOneGradientOverItsFillingsToSecondOrder) {
  double memory = 0;
  const Tensor x = wrap(&memory, {});
  Tape outer;
  Tape inner;
  outer.watch(x);
  inner.watch(x);
  Tensor loss = zeros({}, {float64});
  for (const double value : {1, 10}) {
    memory = value;
    loss += x * x * x;
  }
  const Tensor slope = inner.gradient(loss, x, {.differentiable = true})[0];
  EXPECT_EQ(slope.item<double>(), 303);
  EXPECT_EQ(outer.gradient(slope, x)[0].item<double>(), 66);
}

TEST(HostMemory, IsCopiedWhenItIsExportedAfterItsUse) {
  const Tensor w = parameter(ones({2}));
  const Tensor x = full({2}, 3.0);
  const auto jitted = jit([&](const Tensor& input) { return input * w; });
  Tape tape;
  const Tensor loss = sum(expand(x, {5, 2}) * w) + sum(jitted(x));
  DLManagedTensor* managed = to_dlpack(x);
  static_cast<float*>(managed->dl_tensor.data)[0] = 100;
  managed->deleter(managed);
  EXPECT_TRUE(same_bits(tape.gradient(loss, w)[0], full({2}, 18.0)));
}

TEST(HostMemory, IsCopiedWithItsStridesIfElementsOverlap) {
  float memory[] = {1, 2, 3, 4};
  const Tensor w = parameter(ones({3, 2}));
  Tape tape;
  const Tensor loss = sum(wrap(memory + 1, {3, 2}, {.strides = {1, -1}}) * w);
  std::ranges::fill(memory, 0);
  EXPECT_TRUE(same_bits(tape.gradient(loss, w)[0], tensor({{2.0, 1.0}, {3.0, 2.0}, {4.0, 3.0}})));
}

TEST(HostMemory, IsNotCopiedIfPromisedOrAParameter) {
  std::vector<float> memory(1 << 20);
  const Tensor w = parameter(ones({}));
  const auto held_for = [&](const Tensor& x) {
    release_pool();
    const int64_t before = pool_bytes();
    const Tape tape;
    const Tensor loss = sum(x * w);
    release_pool();
    return (pool_bytes() - before) >> 22;
  };
  const auto wrapped = [&] { return wrap(memory.data(), {1 << 20}); };
  EXPECT_EQ(held_for(wrapped()), 1);
  EXPECT_EQ(held_for(promise_unchanged(wrapped())), 0);
  EXPECT_EQ(held_for(parameter(wrapped())), 0);
}

TEST(SixteenBits, AddsUpTheGradientsOfSeveralUses) {
  for (const DType dtype : {float16, bfloat16}) {
    CheckedCell cell;
    const Tensor x = ones({2});
    for (int step = 0; step < 3; ++step) {
      cell.step({}, x, [&] {
        const Tensor half = x.to(dtype);
        return sum(half.to(float32) + 2 * half.to(float32) + half(0).to(float32));
      });
      EXPECT_TRUE(same_bits(cell.gradients[0], tensor({5.0, 3.0})));
    }
  }
}

TEST(Assignment, RefusesToRebindAParameterOrABuffer) {
  Tensor w = parameter(ones({2})), flags = buffer(ones({2}, {boolean}));
  EXPECT_THAT(error_of([&] { w -= 1; }),
              HasSubstr("-= on the parameter float32[2] would give the handle a new tensor"));
  EXPECT_THAT(error_of([&] { flags &= flags; }), HasSubstr("use copy_from or an optimizer"));
  EXPECT_TRUE(w.is_parameter());
  Tensor total = w * 1;
  EXPECT_TRUE(same_bits(total += w, full({2}, 2.0)));
}

}  // namespace
}  // namespace topcell::testing
