// A loader over a dataset, and its workers.

#include <gmock/gmock.h>

#include <latch>
#include <set>
#include <thread>

#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Ten items, each with two random numbers and its index.
struct NoisyItems {
  int64_t size() const { return 10; }
  std::pair<Tensor, int64_t> item(int64_t index) const {
    return {cat({rand(1), rand(1, {.generator = shared_generator()})}), index};
  }
};

struct MadeItems {
  size_t size() const { return 10; }
  std::string name(int64_t index) const { return "page " + std::to_string(index + 1); }

  std::function<Tensor(int64_t)> item;
};

auto noisy_loader(int64_t workers, int64_t batch_size = 3, nn::Shard shard = {}) {
  return nn::Loader(NoisyItems(),
                    {.batch_size = batch_size, .shuffle = true, .seed = 5, .shard = shard, .workers = workers});
}

/// A row for each item up to the end of the second epoch: its numbers, and then its index.
Tensor until_two_epochs(nn::Loader<std::array<Tensor, 2>>&& loader) {
  Tensors seen;
  while (loader.epoch() < 2) {
    for (const auto& [x, index] : loader) seen.push_back(cat({x, index.unsqueeze(1).to(float32)}, 1));
  }
  return cat(seen);
}

TEST(Datasets, OrderAndRandomNumbersDependOnNeitherWorkersNorBatches) {
  const Tensor expected = until_two_epochs(noisy_loader(0));
  ASSERT_EQ(expected.shape(), Ints({20, 3}));
  const std::vector<double> numbers = doubles(expected(Slice(), Slice(0, 2)));
  EXPECT_EQ(std::set(numbers.begin(), numbers.end()).size(), 40);
  for (const int64_t workers : {1, 2, 7}) {
    EXPECT_TRUE(same_bits(until_two_epochs(noisy_loader(workers)), expected));
    EXPECT_TRUE(same_bits(until_two_epochs(noisy_loader(workers, workers)), expected));
  }
  EXPECT_TRUE(same_bits(until_two_epochs(noisy_loader(2, 2, {1, 2})), expected(Slice(1, 20, 2))));
  EXPECT_EQ(until_two_epochs(noisy_loader(2, 1, {1, 2})).shape(), Ints({0, 3}));
}

TEST(Datasets, ItemsLeaveTheProgramsRandomNumbersAlone) {
  const auto draws_after = [](const std::function<void()>& action) {
    manual_seed(3);
    action();
    Tensor on_a_thread;
    std::thread([&] { on_a_thread = rand(2); }).join();
    return cat({rand(2), rand(2, {.generator = shared_generator()}), on_a_thread});
  };
  for (const int64_t workers : {0, 2}) {
    EXPECT_TRUE(same_bits(draws_after([&] { until_two_epochs(noisy_loader(workers)); }), draws_after([] {})));
  }
}

TEST(Datasets, ARunResumesExactlyWhileWorkersAreAhead) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/run";
  auto stopped = noisy_loader(3);
  for (int step = 0; [[maybe_unused]] const auto& batch : stopped) {
    if (++step == 2) Checkpoint({{"loader", stopped}}).save(path);
  }
  for (const int64_t workers : {0, 2}) {
    auto resumed = noisy_loader(workers);
    Checkpoint({{"loader", resumed}}).load(path);
    EXPECT_TRUE(same_bits(until_two_epochs(std::move(resumed)), until_two_epochs(noisy_loader(0))(Slice(6))));
  }
}

TEST(Datasets, WorkersFollowALoopThatJumpsNestsAndBreaks) {
  const auto story = [](int64_t workers) {
    auto loader = noisy_loader(workers);
    Tensors seen;
    for (int step = 0; const auto& batch : loader) {
      seen.push_back(batch[0]);
      if (++step == 1) loader.next();
      if (step == 2) loader.set_epoch(7);
      if (step == 4) break;
      for (const auto& inner : loader) seen.push_back(inner[0]);
    }
    for (const auto& batch : loader) seen.push_back(batch[0]);
    return cat(seen);
  };
  EXPECT_TRUE(same_bits(story(2), story(0)));
}

TEST(Datasets, WorkersMakeBatchesAtOnceAndOnOtherThreads) {
  const auto loops_thread = std::this_thread::get_id();
  std::latch first_three(3);
  const auto fetch = [&](const Ints& rows) {
    if (rows[0] < 3) first_three.arrive_and_wait();
    return std::make_unique<bool>(std::this_thread::get_id() != loops_thread);
  };
  int64_t made_elsewhere = 0;
  for (const auto& batch : nn::Loader(10, fetch, {.workers = 3})) made_elsewhere += *batch;
  EXPECT_EQ(made_elsewhere, 10);
}

TEST(Datasets, AnItemsErrorReachesTheLoopInItsTurnWithItsName) {
  const MadeItems items{[](int64_t index) {
    if (index == 5) throw std::out_of_range("torn out");
    return scalar(index);
  }};
  for (const int64_t workers : {0, 4}) {
    std::vector<double> sums;
    const auto loop = [&] {
      for (const Tensor& batch : nn::Loader(items, {.batch_size = 2, .workers = workers}))
        sums.push_back(batch.sum().item<double>());
    };
    EXPECT_EQ(error_of(loop), "Loader, item 5 (page 6): torn out");
    EXPECT_THAT(sums, ElementsAre(1, 5));
  }
}

TEST(Datasets, MistakesNameTheirCause) {
  nn::Loader uneven(MadeItems{[](int64_t index) { return zeros(index + 1); }}, {.batch_size = 2, .workers = 1});
  EXPECT_THAT(error_of([&] { *uneven.begin(); }),
              HasSubstr("item 1 (page 2) has a float32[2], but item 0 (page 1) has a float32[1]"));
  EXPECT_THAT(error_of([] { noisy_loader(-1); }), HasSubstr("workers must be at least 0"));
  EXPECT_THAT(error_of([] { noisy_loader(1025); }), HasSubstr("workers must be at most 1024"));
}

TEST(Datasets, AGradientDoesNotDependOnTheWorkers) {
  const Tensor w = parameter(ones(10));
  for (const int64_t workers : {0, 2}) {
    const nn::LoaderOptions options{.batch_size = 10, .workers = workers};
    Tape tape;
    const Tensor rows = (*nn::Loader({w}, options).begin())[0];
    const Tensor items = *nn::Loader(MadeItems{[&](int64_t index) { return 3 * w(index); }}, options).begin();
    EXPECT_TRUE(same_bits(tape.gradient(sum(rows * items), w)[w], full(10, 3.0)));
  }
}

}  // namespace
}  // namespace topcell::testing
