// What a jitted function does with the tensors that are not its arguments.

#include <gmock/gmock.h>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

TEST(JitCaptures, ReadsThePresentElementsOfEachKindOfTensor) {
  float memory[] = {1, 1};
  const Tensor whole = ones({2, 2});
  const Tensor row = whole(1), wrapped = wrap(memory, {2}), flags = ones({2}, {boolean}), factor = ones({});
  Tensor lazy;
  const auto function = [&](const Tensor& x) {
    if (!lazy.defined()) lazy = ones({2});
    return where(flags, x * exp(row) * wrapped * lazy * factor.item<float>(), -x);
  };
  const auto jitted = jit(function);
  const Tensor x = parameter(tensor({2.0, 3.0}));
  const std::function<void()> changes[] = {[] {},
                                           [&] { whole.copy_from(2); },
                                           [&] { memory[0] = 5; },
                                           [&] { flags(1).copy_from(false); },
                                           [&] { lazy.copy_from(3); },
                                           [&] { factor.copy_from(4); }};
  const Cell cell;
  for (const auto& change : changes) {
    change();
    Tape tape(cell);
    const Tensor y = jitted(x);
    EXPECT_TRUE(same_bits(y, function(x)));
    EXPECT_TRUE(close_to(tape.gradient(sum(y), x)[0], y / x, 1e-6));
  }
  // Only the last two were part of the graph.
  EXPECT_EQ(jitted.traces(), 3);
}

TEST(JitCaptures, FollowsIntegersThatChangeWithOneMoreTrace) {
  const Tensor shape = tensor({2, 3}), position = tensor({0});
  const auto jitted = jit([&](const Tensor& x) { return index_select(reshape(x, shape), 0, position); });
  const Tensor x = arange(6.0);
  EXPECT_TRUE(same_bits(jitted(x), tensor({{0.0, 1.0, 2.0}})));
  position.copy_from(1);
  EXPECT_TRUE(same_bits(jitted(x), tensor({{3.0, 4.0, 5.0}})));
  shape.copy_from(tensor({3, 2}));
  EXPECT_TRUE(same_bits(jitted(x), tensor({{2.0, 3.0}})));
  EXPECT_EQ(jitted.traces(), 2);
}

TEST(JitCaptures, TracesAgainOnlyForIntegersWhoseValuesItNeeds) {
  const Tensor label = tensor({0}), length = scalar(2);
  const auto loss = jit([&](const Tensor& x) { return nll_loss(x, label); });
  const auto counted = jit([&](const Tensor& x) { return x * arange(length).size(0); });
  for (const int step : {0, 1, 2}) {
    label.copy_from(step);
    length.copy_from(step + 2);
    EXPECT_EQ(loss(tensor({{0.0, -1.0, -2.0}})).item<int>(), step);
    EXPECT_EQ(counted(ones({})).item<int>(), step + 2);
  }
  EXPECT_EQ(loss.traces(), 1);
}

TEST(JitCaptures, LetsNoGradientGetLostInAWrite) {
  const Tensor kept = buffer(scalar(0.0)), w = parameter(scalar(3.0));
  const auto writes = jit([&](const Tensor& x) {
    kept.copy_from(x * x);
    return kept + x;
  });
  const auto writes_paused = jit([&](const Tensor& x) {
    const Tensor squared = x * x;
    {
      const Pause pause;
      kept.copy_from(squared);
    }
    return kept + x;
  });
  const std::function<Tensor(const UnaryFunction&)> derivatives[] = {
      [&](const UnaryFunction& f) { return grad(f)(w); },
      [&](const UnaryFunction& f) { return jvp(f, w, scalar(1.0)).product; },
      [&](const UnaryFunction& f) { return grad([&](const Tensor& x) { return checkpoint(f, x); })(w); },
  };
  for (const auto& derivative : derivatives) {
    EXPECT_THAT(error_of([&] { derivative(std::cref(writes)); }), HasSubstr("no gradient flows through a write"));
    EXPECT_EQ(derivative(std::cref(writes_paused)).item<double>(), 1);
  }
  EXPECT_EQ(writes(w).item<double>(), 12);
}

TEST(JitCaptures, NoticesAWriteUnderAnyViewThatAGradientReads) {
  const UnaryFunction views[] = {
      [](const Tensor& b) { return reshape(b, {1})(0); },
      [](const Tensor& b) { return detach(b); },
      [](const Tensor& b) { return hook(b, [](const Tensor& gradient) { return gradient; }); },
  };
  for (const UnaryFunction& view : views) {
    const Tensor factor = buffer(scalar(2.0));
    const auto overwrites = [&](const Tensor& x) {
      Tensor product = x * view(factor);
      factor.copy_from(0);
      return product;
    };
    const auto around = jit([&](const Tensor& x) { return grad(overwrites)(x); });
    const auto inside = jit(overwrites);
    EXPECT_THAT(error_of([&] { grad(overwrites)(scalar(1.0)); }), HasSubstr("written"));
    EXPECT_THAT(error_of([&] { around(scalar(1.0)); }), HasSubstr("written"));
    EXPECT_THAT(error_of([&] { grad(std::cref(inside))(scalar(1.0)); }), HasSubstr("written"));
  }
}

TEST(JitCaptures, RefusesWhatTheFunctionItselfRefuses) {
  const Tensor state = buffer(zeros({2, 1})), w = parameter(ones(2));
  const auto puts = vmap([](const Tensor& x, const Tensor& row) {
    index_put(row, {0}, x * x);
    return row(0) + x;
  });
  const std::pair<UnaryFunction, const char*> mistakes[] = {
      {[&](const Tensor& x) { return sum(puts(x, state)); }, "no gradient flows through a write"},
      {[](const Tensor& x) {
         const OpOverride unrecorded("relu", [](const OpCall& call) {
           const Pause pause;
           return abs(call.tensor("input"));
         });
         return sum(relu(x) + x);
       },
       "has no derivative"},
  };
  for (const auto& [function, message] : mistakes) {
    const auto jitted = jit(function);
    for (const UnaryFunction& called : {function, UnaryFunction(std::cref(jitted))}) {
      EXPECT_THAT(error_of([&] { grad(called)(w); }), HasSubstr(message));
    }
  }
  const auto by_first = jit([](const Tensor& weight, const Tensor& view) {
    Tape tape;
    tape.watch(weight);
    return tape.gradient(sum(weight * weight) + sum(view), weight)[0];
  });
  EXPECT_THAT(error_of([&] { by_first(w, unsqueeze(w, 0)); }), HasSubstr("before this tape opened"));
}

TEST(JitCaptures, HasASecondDerivativeThoughItWritesABufferTwice) {
  nn::BatchNorm1d norm(2, {.dtype = float64});
  const UnaryFunction plain = [&](const Tensor& x) { return sin(norm(x)); };
  const auto jitted = jit(plain);
  const Tensor x = Draw().reals({3, 2});
  const auto curvature = [&](const UnaryFunction& layer) {
    return hvp([&](const Tensor& input) { return sum(layer(layer(input))); }, x, cos(x)).product;
  };
  EXPECT_TRUE(close_to(curvature(std::cref(jitted)), curvature(plain)));
}

TEST(JitCaptures, RefusesAnAssignment) {
  Tensor state = zeros({1});
  const Tensor another_handle = state;
  const auto error = [&](const UnaryFunction& function) { return error_of([&] { jit(function)(ones({1})); }); };
  EXPECT_THAT(error([&](const Tensor& x) { return state += x; }), HasSubstr("assigns to a tensor outside"));
  std::vector<Tensor> log;
  EXPECT_THAT(error([&](const Tensor& x) { return log.emplace_back(x * 2); }),
              HasSubstr("assigns to a tensor outside"));
  Tensor count = scalar(0);
  const auto counting = [&](const Tensor& x) { return x * (count = scalar(count.item<int>() + 1)); };
  EXPECT_THAT(error(counting), HasSubstr("assigns to a tensor outside"));
}

TEST(JitCaptures, MakesLocalStateAnewAndAdvancesSharedState) {
  const Generator shared(3), twin(3);
  const auto noisy = [](const Tensor& x, const Generator& outside) {
    const Generator own(9);
    const Tensor total = buffer(zeros({3}));
    total.copy_from(total + rand({3}, {.generator = own}));
    return x + total + rand({3}, {.generator = own}) + rand({3}, {.generator = outside});
  };
  const auto jitted = jit([&](const Tensor& x) { return noisy(x, shared); });
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(same_bits(jitted(ones({3})), noisy(ones({3}), twin)));
  EXPECT_EQ(jitted.traces(), 1);

  Generator reseeded(0);
  const auto restarting = jit([&](const Tensor& x) { return rand_like(x, {.generator = reseeded = Generator(4)}); });
  EXPECT_TRUE(same_bits(restarting(ones({3})), restarting(ones({3}))));
  const auto seeding = jit([](const Tensor& x) { return manual_seed(4), rand_like(x); });
  for (int call = 0; call < 2; ++call) EXPECT_TRUE(same_bits(seeding(ones({3})), restarting(ones({3}))));
}

TEST(JitCaptures, CallsAFunctionThatNoGraphCanStandFor) {
  const Tensor w = parameter(scalar(2.0));
  const auto freezing = jit([&](const Tensor& x) {
    w.set_trainable(false);
    const Tensor constant = w * x;
    w.set_trainable(true);
    return constant * w;
  });
  const auto stashing = jit([](const Tensor& x) {
    const Tensor scale = x * 3;
    return hook(x, [scale](const Tensor& gradient) { return gradient * scale; });
  });
  std::vector<float> batch{1};
  const auto wrapping = jit([&](const Tensor& x) { return sum(x * wrap(batch.data(), {1})); });
  for (const float value : {1.0F, 10.0F}) {
    batch = std::vector<float>(100, value);
    Tape tape;
    EXPECT_EQ(tape.gradient(freezing(scalar(value)) + stashing(w * value) + wrapping(w), w)[0].item<float>(),
              2 * value + 6 * value * value + value);
  }
}

TEST(JitCaptures, SeesAnArgumentThatIsAlsoCaptured) {
  const Tensor w = parameter(scalar(3.0));
  const auto slope = jit([&](const Tensor& x) {
    Tape tape;
    return tape.gradient(x * w, w)[0];
  });
  EXPECT_EQ(slope(scalar(3.0)).item<int>(), 3);
  EXPECT_EQ(slope(w).item<int>(), 6);
}

}  // namespace
}  // namespace topcell::testing
