#include <gmock/gmock.h>
#include <topcell/mode.h>

#include <regex>
#include <sstream>
#include <thread>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

/// The latest miss, without its step and its time.
std::string latest_reason(const Jit& function) {
  std::ostringstream text;
  text << function.explain().misses.back();
  return std::regex_replace(text.str(), std::regex(R"(^\w+, step \d+: | in \d+ µs)"), "");
}

TEST(JitMisses, SayWhatTheArgumentsChanged) {
  const auto f = jit([](const Tensor& a, const Tensors& rest) { return sum(a) + sum(rest[0]); }, "f");
  const Tensor x = ones({2, 3});
  f(x, ones({2}));
  EXPECT_EQ(latest_reason(f), "recorded. Nothing had been traced.");
  f(x, ones({5}));
  EXPECT_EQ(latest_reason(f), "rebuilt. Argument 1 was float32[2], is float32[5].");
  f(x, ones({9}));
  f(ones({4, 3}), ones({9}));
  EXPECT_EQ(latest_reason(f), "rebuilt. Argument 0 was float32[2, 3], is float32[4, 3].");
  f(x, ones({2, 2}));
  EXPECT_EQ(latest_reason(f), "recorded. Argument 1 was of rank 1, is of rank 2.");
  f(x, x);
  EXPECT_EQ(latest_reason(f), "new path: argument 1 was a tensor of its own, is argument 0.");
  f(to(x, float64), x);
  EXPECT_EQ(latest_reason(f), "new path: argument 0 was float32, is float64.");
  f(x, Tensors{x, x});
  EXPECT_EQ(latest_reason(f), "new path: the number of tensors in each argument was [1, 1], is [1, 2].");

  std::ostringstream stats;
  stats << f.stats();
  EXPECT_EQ(stats.str(), "f: 8 steps, 5 recorded, 2 rebuilt, 1 reused, 0 interpreted\n");
  EXPECT_EQ(std::ssize(f.explain().misses), f.traces());
  EXPECT_EQ(f.explain().misses.back().step, 8);
}

TEST(JitMisses, SayWhatBecameANumberAndWhichDefaultDTypeCame) {
  const auto f = jit([](const Tensor& a) { return a * ones({}); }, "f");
  f(scalar(0.5, float64));
  f(0.5);
  EXPECT_EQ(latest_reason(f), "new path: argument 0 was a tensor, is a number.");
  const DefaultDType doubles(float64);
  f(0.5);
  EXPECT_EQ(latest_reason(f), "recorded. The default dtype was float32, is float64.");
}

TEST(JitMisses, SayWhatElseChanged) {
  Mode doubling(true);
  const Tensor w = parameter(ones({2}), "w");
  const Tensor shape = tensor({2, 1});
  auto f = jit([&](const Tensor& x) { return reshape(x * w, shape) * (doubling.get() ? 2 : 1); }, "f");
  f(ones({2}));
  doubling.set(false);
  f(ones({2}));
  EXPECT_EQ(latest_reason(f), "recorded. A mode, such as training, was true, is false.");
  doubling.set(true);
  f(ones({1}));
  EXPECT_EQ(f.explain().misses.back().cause, Miss::Cause::new_sizes) << "a phase has this mode already";
  w.set_trainable(false);
  f(ones({2}));
  EXPECT_EQ(latest_reason(f), "recorded. The captured 'w' was trainable, is frozen.");
  shape.copy_from(tensor({1, 2}));
  EXPECT_EQ(f(ones({2})).shape(), Ints({1, 2}));
  EXPECT_EQ(f.explain().misses.back().cause, Miss::Cause::new_state);
  f.clear();
  EXPECT_TRUE(f.explain().misses.empty());
  EXPECT_EQ(f.stats().bytes, 0);
}

TEST(JitMisses, NameASizeThatWasRead) {
  const auto f = jit([](const Tensor& x) { return sum(x) / x.size(0); }, "f");
  for (const int64_t size : {2, 3, 4}) EXPECT_EQ(f(ones({size})).item<float>(), 1);
  EXPECT_EQ(latest_reason(f), "recorded. Argument 0 was float32[3], is float32[4].");
}

TEST(JitMisses, SayWhyTheFunctionIsCalled) {
  const auto plain = jit([](const Tensor& x) { return relu(x); }, "f");
  {
    const OpOverride same("relu", &OpCall::original);
    for (int call = 0; call < 3; ++call) plain(ones({2}));
  }
  EXPECT_EQ(plain.explain().misses.size(), 1);
  EXPECT_EQ(latest_reason(plain), "the function was called, since an override is open.");

  const Generator generator(1);
  const auto seeding = jit([&](const Tensor& x) { return generator.manual_seed(2), x + 1; }, "f");
  for (int call = 0; call < 3; ++call) seeding(ones({2}));
  EXPECT_EQ(latest_reason(seeding),
            "the function was called, since it seeds a generator; so it will be at every call.");
  EXPECT_EQ(seeding.explain().misses.size(), 1);
  EXPECT_EQ(seeding.stats().interpreted, 3);
}

TEST(JitMisses, AreThoseOfACellOnTheSameSizes) {
  const Tensor w = parameter(ones({}));
  const auto loss = [&](const Tensor& a, const Tensor& b) { return (sum(a) + sum(b)) * w; };
  for (uint64_t seed = 0; seed < 50; ++seed) {
    Draw draw(seed);
    const Cell cell;
    const auto f = jit(loss);
    for (int step = 0; step < 8; ++step) {
      const auto size = [&] { return draw.bits() % 4 == 0 ? 3 : 2; };
      const Tensor a = ones({size(), size()}), b = ones({size()});
      Tape tape(cell, {a, b});
      tape.gradient(loss(a, b), w);
      f(a, b);
      ASSERT_EQ(f.stats().rebuilt, cell.stats().rebuilt) << seed;
      ASSERT_EQ(f.stats().reused, cell.stats().reused) << seed;
    }
  }
}

/// Each size has a phase of its own.
Tensor tied_to_size(const Tensor& x) { return tanh(x) * x.size(0); }

void expect_gradient_of_tied(const Jitted<Tensor (*)(const Tensor&)>& f, const Cell& cell, int64_t size) {
  const Tensor x = zeros({size});
  Tape tape(cell, x);
  tape.watch(x);
  const Tensor y = f(x);
  f(zeros({size + 50}));  // it may evict the phase that the tape still needs
  EXPECT_TRUE(same_bits(tape.gradient(sum(y), x)[0], full({size}, double(size))));
}

TEST(JitBudget, EvictsTheLeastRecentlyUsed) {
  const auto probe = jit(tied_to_size);
  probe(ones({1}));
  const int64_t budget = 4 * probe.stats().bytes;
  const auto f = jit(tied_to_size, "f", {.budget = budget});
  for (int64_t size = 2; size < 20; ++size) {
    f(ones({1}));
    f(ones({size}));
    EXPECT_LE(f.stats().bytes, budget);
  }
  EXPECT_EQ(f.traces(), 19);
  EXPECT_EQ(f.stats().evictions + f.stats().top_cells, 19);
  EXPECT_GT(f.stats().evictions, 10);
}

TEST(JitBudget, KeepsGradientsRightOnSeveralThreads) {
  for (const int64_t budget : {0, 4'000, 12'000, 40'000}) {
    const auto f = jit(&tied_to_size, "f", {.budget = budget});
    const Cell cell;
    const auto work = [&] {
      for (int64_t step = 0; step < 20; ++step) expect_gradient_of_tied(f, cell, 1 + step % 5);
    };
    const std::jthread other(work);
    work();
    EXPECT_LE(f.stats().bytes, budget);
  }
}

TEST(JitBudget, GivesUpOnlyOnThePhaseThatIsTooLarge) {
  Mode is_long(true);
  const auto loop = [&](Tensor x) {
    for (int64_t turns = is_long.get() ? x.size(0) : 1; turns > 0; --turns) x = tanh(x);
    return x;
  };
  const auto f = jit(loop, "f", {.budget = 20'000});
  for (const int64_t size : {500, 500, 2, 2}) f(ones({size}));
  is_long.set(false);
  for (const int64_t size : {500, 500}) f(ones({size}));
  EXPECT_EQ(f.stats().interpreted, 2);
  EXPECT_EQ(f.stats().reused, 2);
}

TEST(JitBudget, CountsGradientGraphs) {
  const auto f = jit(tied_to_size);
  const Tensor x = parameter(ones({2}));
  Tape tape;
  const Tensor y = sum(f(x));
  const int64_t before = f.stats().bytes;
  tape.gradient(y, x);
  EXPECT_GT(f.stats().bytes, before);
}

TEST(JitBudget, StopsTracingWhatCannotFit) {
  const auto f = jit([](const Tensor& x) { return x + 1; }, "f", {.budget = 0});
  for (int64_t size = 1; size < 10; ++size) EXPECT_EQ(sum(f(ones({size}))).item<float>(), 2 * size);
  EXPECT_EQ(latest_reason(f), "interpreted. This phase's graph is larger than the function's budget.");
  EXPECT_EQ(f.traces(), 2) << "one for fixed sizes, and one for unknown ones";
  EXPECT_EQ(f.stats().interpreted, 9);
  EXPECT_THAT(error_of([] { jit(tied_to_size, "f", {.budget = -1}); }), ::testing::HasSubstr("must not be negative"));
}

}  // namespace
}  // namespace topcell::testing
