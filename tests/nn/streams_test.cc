// The numbers that each thread draws.

#include <gmock/gmock.h>

#include <future>
#include <set>
#include <thread>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

int64_t drawn_number(const std::optional<Generator>& generator = {}) {
  return randint(0, INT64_MAX, 1, {.generator = generator}).item<int64_t>();
}

int64_t on_new_thread(const std::function<int64_t()>& work = [] { return drawn_number(); }) {
  return std::async(std::launch::async, work).get();
}

TEST(Streams, OfThreadsAndSeedsAllDifferAndRepeat) {
  const auto numbers = [] {
    std::vector<int64_t> all;
    for (const uint64_t seed : {0, 1, 2}) {
      manual_seed(seed);
      all.insert(all.end(), {drawn_number(), drawn_number(shared_generator()), on_new_thread(), on_new_thread(),
                             on_new_thread([] { return drawn_number(shared_generator()); })});
    }
    return all;
  };
  const std::vector<int64_t> first = numbers();
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), first.size());
  EXPECT_EQ(numbers(), first);
  EXPECT_EQ(first[0], drawn_number(Generator(0)));
}

TEST(Streams, AThreadThatSeedsItselfOrOnlyTracesDisturbsNoOther) {
  manual_seed(1);
  const int64_t expected = on_new_thread();
  manual_seed(1);
  const auto seed_and_draw = [] {
    manual_seed(7);
    return drawn_number();
  };
  EXPECT_EQ(on_new_thread(seed_and_draw), drawn_number(Generator(7)));
  const Tensor w = parameter(ones(1));
  EXPECT_EQ(on_new_thread([&] { return jit([&](const Tensor& x) { return x + w; })(ones(1)).item<int64_t>(); }), 2);
  EXPECT_EQ(on_new_thread(), expected);
  EXPECT_EQ(drawn_number(), drawn_number(Generator(1)));
}

/// What a thread draws after it has called `start`, and the main thread then `manual_seed(5)`.
int64_t drawn_after_a_new_seed(const std::function<void()>& start) {
  std::promise<void> started, seeded;
  auto result = std::async(std::launch::async, [&] {
    start();
    started.set_value();
    seeded.get_future().wait();
    return drawn_number();
  });
  started.get_future().wait();
  manual_seed(5);
  seeded.set_value();
  return result.get();
}

TEST(Streams, ASeedReachesARunningThreadUnlessThatHasSetItsOwn) {
  manual_seed(5);
  const int64_t expected = on_new_thread(), own = drawn_number(Generator(9));
  EXPECT_EQ(drawn_after_a_new_seed([] { rand(1); }), expected);
  EXPECT_EQ(drawn_after_a_new_seed([] { manual_seed(9); }), own);
  EXPECT_EQ(drawn_after_a_new_seed([] { default_generator().set_state(Generator(9).get_state()); }), own);
}

TEST(Streams, AJittedFunctionDrawsAsItsThreadWould) {
  auto noisy = jit([](const Tensor& x) { return rand_like(x) + rand_like(x, {.generator = default_generator()}); });
  noisy(ones(4));
  manual_seed(3);
  const Tensor jitted = std::async(std::launch::async, [&] { return noisy(ones(4)); }).get();
  manual_seed(3);
  EXPECT_TRUE(same_bits(jitted, std::async(std::launch::async, [] { return rand(4) + rand(4); }).get()));
}

TEST(Streams, AProgramThatKeepsOffTheMainThreadStillSeedsItsWorkers) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, whose main thread has set no seed
  const auto of_worker = [](uint64_t seed) {
    return on_new_thread([seed] {
      manual_seed(seed);
      return on_new_thread();
    });
  };
  EXPECT_EXIT(_exit(of_worker(1) == of_worker(2) || of_worker(1) != of_worker(1)), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace topcell::testing
