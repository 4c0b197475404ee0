#include <cmath>
#include <deque>
#include <new>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

/// Takes blocks straight from the pool, and counts those that the pool takes from the system.
class LargeBlocksOfThePool : public ::testing::Test {
 protected:
  static constexpr size_t least = 1 << 17;
  static constexpr std::align_val_t alignment{Allocator::alignment};

  void SetUp() override {
    set_allocator({.allocate =
                       [](void* count, size_t bytes) {
                         ++*static_cast<int*>(count);
                         return operator new(bytes, alignment);
                       },
                   .deallocate = [](void*, void* block, size_t) { operator delete(block, alignment); },
                   .context = &allocations});
    before = pool_bytes();
  }
  void TearDown() override {
    give_all();
    set_allocator({});
  }

  void take(size_t bytes) {
    blocks.emplace_back(detail::allocate(bytes), bytes);
    peak = std::max(peak, in_use += bytes);
  }
  void give(size_t i) {
    detail::deallocate(blocks[i].first, blocks[i].second);
    in_use -= blocks[i].second;
    blocks.erase(blocks.begin() + static_cast<int64_t>(i));
  }
  void give_all() {
    while (!blocks.empty()) give(0);
  }
  double held() const { return static_cast<double>(pool_bytes() - before); }
  /// From `least` to 32 times that.
  static size_t any_size(Draw& draw) { return least * std::exp2(static_cast<double>(draw.bits() % 50'000) / 10'000); }

  std::deque<std::pair<void*, size_t>> blocks;
  size_t in_use = 0;
  size_t peak = 0;
  int64_t before = 0;
  int allocations = 0;
};

TEST_F(LargeBlocksOfThePool, KeptResultsDoNotSitInTheBlocksOfTemporaries) {
  for (size_t i = 0; i < 200; ++i) {
    take(4 * least);
    give(i);
    take(least + 500 * i);
  }
  EXPECT_LT(held(), 1.5 * in_use);
}

TEST_F(LargeBlocksOfThePool, StayNearThePeakWhileSizesKeepChanging) {
  Draw draw;
  for (int step = 0; step < 200; ++step) {
    const size_t bytes = any_size(draw);
    for (int i = 0; i < 6; ++i) take(i % 2 ? bytes : any_size(draw));
    while (blocks.size() > 8) give(draw.bits() % blocks.size());
    ASSERT_LT(held(), 1.5 * peak) << step;
  }
}

TEST_F(LargeBlocksOfThePool, AnyStepThatRepeatsSoonTakesNoNewOne) {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    release_pool();
    // Each phase has a size of its own, so one set of blocks cannot serve them all.
    const auto step = [&] {
      Draw draw(seed);
      for (int phase = 0; phase < 6; ++phase) {
        const size_t bytes = any_size(draw);
        for (size_t i = 0, count = 64 * least / bytes; i < count; ++i) take(bytes);
        for (uint64_t i = 0, count = draw.bits() % 300; i < count; ++i) {
          take(bytes);
          give(draw.bits() % blocks.size());
        }
        while (blocks.size() > 2) give(0);
      }
      give_all();
    };
    for (int warm_up = 0; warm_up < 4; ++warm_up) step();
    allocations = 0;
    for (int warm = 0; warm < 4; ++warm) step();
    EXPECT_EQ(allocations, 0) << seed;
  }
}

TEST_F(LargeBlocksOfThePool, OneThatStaysIdleGoesBack) {
  take(100 * least);
  for (int step = 0; step < 1000; ++step) {
    give_all();
    take(least);
  }
  EXPECT_LT(held(), 1.5 * least);
  EXPECT_EQ(allocations, 2);
}

}  // namespace
}  // namespace topcell::testing
