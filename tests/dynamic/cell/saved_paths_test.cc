#include <topcell/memory.h>

#include <thread>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using enum Outcome;

int64_t bytes_of_one_path() {
  CheckedCell cell;
  cell.path(0);
  return cell.stats().bytes;
}

TEST(Paths, BranchesAndLoopsOfAnyLengthEachKeepTheirGraph) {
  CheckedCell cell;
  for (const Outcome outcome : {recorded, reused, reused}) {
    for (const int length : {5, 2, 9, 1, 3}) EXPECT_EQ(cell.loop(length), outcome);
    for (const int number : {0, 1, 1 << 13, 1 << 6}) EXPECT_EQ(cell.path(number), outcome);
  }
  EXPECT_EQ(cell.stats().top_cells, 9);
}

TEST(Paths, ACommonStartIsStoredOnce) {
  const auto bytes_with = [](int second) {
    CheckedCell cell;
    for (const int number : {0, second}) cell.path(number, 30);
    return cell.stats().bytes;
  };
  EXPECT_GE(bytes_with(1) - bytes_with(1 << 29), 29 * 3 * 8);
}

TEST(Budget, TheLeastRecentlyUsedGoesFirst) {
  CheckedCell sizer;
  for (const int number : {0, 1, 2, 0}) sizer.path(number);
  CheckedCell cell({.budget = sizer.stats().bytes + bytes_of_one_path() / 3});
  for (const int number : {0, 1, 2, 0}) cell.path(number);
  EXPECT_EQ(cell.stats().evictions, 0);
  EXPECT_EQ(cell.path(4), recorded);
  EXPECT_EQ(cell.stats().evictions, 1);
  EXPECT_EQ(cell.path(0), reused);
  EXPECT_EQ(cell.path(1), recorded);
}

TEST(Budget, APathThatCannotFitIsBuiltOnceAndThenInterpreted) {
  for (const int64_t budget : {int64_t{0}, bytes_of_one_path() - 1}) {
    CheckedCell cell({.budget = budget});
    for (int i = 0; i < 3; ++i) EXPECT_EQ(cell.path(0), interpreted);
    ASSERT_EQ(cell.explain().misses.size(), 1);
    EXPECT_EQ(cell.last_miss().cause, Miss::Cause::over_budget);
    EXPECT_EQ(cell.last_text(), "train, step 1: interpreted. This path's graph is larger than the cell's budget.");
    EXPECT_EQ(cell.stats().bytes, 0);
  }
  EXPECT_EQ(error_of([] { Cell("train", {.budget = -1}); }), "Cell(train): the budget must not be negative, but is -1");
}

TEST(Budget, ManyRequestsOfOnePathPushOutTheOldest) {
  const Tensor x = parameter(ones({40}));
  const auto row = [&](const Cell& cell, size_t i) {
    Tape tape(cell);
    EXPECT_EQ(tape.gradient(unbind(x * 3)[i], x)[0].to_vector<float>()[i], 3);
    return tape.outcome();
  };
  const Cell sizer;
  row(sizer, 0);
  const int64_t budget = 5 * sizer.stats().bytes;
  const Cell cell("jacobian", {.budget = budget});
  for (size_t i = 0; i < 40; ++i) ASSERT_EQ(row(cell, i), recorded) << i;
  EXPECT_EQ(row(cell, 39), reused);
  EXPECT_EQ(row(cell, 0), recorded);
  EXPECT_LE(cell.stats().bytes, budget);
}

TEST(Budget, AWaitingTapeOutlivesWideningEvictionClearingAndItsCell) {
  auto cell = std::make_unique<CheckedCell>(CellOptions{.budget = 3 * bytes_of_one_path()});
  const Tensor scale = parameter(scalar(2.0));
  std::vector<std::pair<Tape, Tensor>> waiting;
  for (const int size : {3, 3, 5, 3, 4}) {
    Tape tape(*cell);
    const Tensor loss = sum(ones({size}) * scale);
    tape.finish();
    waiting.emplace_back(std::move(tape), loss);
  }
  const auto finish = [&](size_t i, float expected) {
    EXPECT_EQ(waiting[i].first.gradient(waiting[i].second, scale)[0].item<float>(), expected);
    return waiting[i].first.outcome();
  };
  EXPECT_EQ(finish(3, 3), recorded);
  EXPECT_EQ(finish(2, 5), rebuilt);
  for (int number = 0; number < 8; ++number) cell->path(number);
  EXPECT_EQ(finish(0, 3), recorded);
  cell->clear();
  EXPECT_EQ(finish(4, 4), recorded);
  cell.reset();
  EXPECT_EQ(finish(1, 3), rebuilt);
}

TEST(Backoff, ACellThatNeverRepeatsBacksOffAndRecovers) {
  CheckedCell cell;
  for (int number = 0; number < 64; ++number) EXPECT_EQ(cell.path(number), recorded);
  for (int number = 64; number < 100; ++number) EXPECT_EQ(cell.path(number), interpreted);
  EXPECT_EQ(cell.last_miss().cause, Miss::Cause::backed_off);
  EXPECT_EQ(cell.last_text(),
            "train, step 65: backed off after 64 new paths in a row; a path that comes again will be saved. This one "
            "differs at op 6 (model.cc:31): was sin, is tanh.");
  EXPECT_EQ(cell.path(90), recorded);
  EXPECT_EQ(cell.path(90), reused);
  EXPECT_EQ(cell.path(100), recorded);
}

TEST(Backoff, AStepsSecondGradientIsNoRepeat) {
  CheckedCell cell;
  for (int length = 1; length <= 80; ++length) {
    Tape tape(cell);
    Tensor loss = sum(cell.bias) * sum(cell.weight);
    for (int i = 0; i < length; ++i) loss = -loss;
    for (const Tensor& wrt : {cell.bias, cell.weight, cell.bias}) tape.gradient(loss, wrt, {.keep = true});
  }
  EXPECT_EQ(text_of(cell.stats()), "train: 80 steps, 64 recorded, 0 rebuilt, 0 reused, 16 interpreted\n");
}

TEST(Backoff, MemoryLevelsOffUnderEndlessSizesAndStructures) {
  CheckedCell cell;
  const auto sizes = [&](int from, int to) {
    for (int size = from; size < to; ++size) {
      const Tensor x = ones({size, 3}, {float64});
      Tape tape(cell, x);
      tape.gradient(sum(x * cell.bias), cell.bias);
    }
  };
  sizes(0, 5'000);
  const int64_t held = cell.stats().bytes;
  const int64_t pooled = pool_bytes();
  sizes(5'000, 10'000);
  EXPECT_EQ(cell.stats().bytes, held);
  EXPECT_LT(pool_bytes(), pooled + (1 << 20));

  for (int number = 0; number < 200; ++number) cell.path(number);
  const CellStats warm = cell.stats();
  const int64_t warm_pool = pool_bytes();
  for (int number = 200; number < 10'000; ++number) cell.path(number);
  EXPECT_EQ(cell.stats().bytes, warm.bytes);
  EXPECT_EQ(pool_bytes(), warm_pool);
  EXPECT_EQ(std::ranges::count(cell.explain().misses, Miss::Cause::backed_off, &Miss::cause), 1);
  cell.clear();
  EXPECT_EQ(cell.stats().bytes, 0);
}

TEST(Paths, SavedOnesHoldNoStepsTensors) {
  CheckedCell cell;
  const Tensor x = cell.draw.reals({5, 4});
  for (int i = 0; i < 3; ++i) {
    cell.dense(x);
    EXPECT_EQ(x.body().references, 1);
  }
}

TEST(Threads, SeveralUseOneCellAtOnce) {
  const Tensor weight = parameter(Draw().reals({3}));
  Cell cell("shared");
  const auto train = [&](uint64_t seed) {
    Draw draw(seed);
    for (int i = 0; i < 300; ++i) {
      const Tensor x = draw.reals({draw.bits() % 6, 3});
      Tape uncached;
      Tape tape(cell, x);
      const Tensor loss = sum(i % 2 ? tanh(x * weight) : exp(x - weight) * 3);
      EXPECT_TRUE(same_bits(tape.gradient(loss, weight)[0], uncached.gradient(loss, weight)[0]));
    }
  };
  {
    std::vector<std::jthread> threads(4);
    for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(train, i);
  }
  const CellStats stats = cell.stats();
  EXPECT_EQ(stats.steps, 1200);
  EXPECT_EQ(stats.recorded, 2);
  EXPECT_LE(stats.rebuilt, 2);
  EXPECT_EQ(stats.reused, 1198 - stats.rebuilt);

  const std::jthread trainer(train, 9);
  for (int i = 0; i < 100; ++i) {
    i % 2 ? cell.clear() : cell.seal();
    std::this_thread::yield();
  }
}

}  // namespace
}  // namespace topcell::testing
