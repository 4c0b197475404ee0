#include <gmock/gmock.h>

#include <atomic>
#include <new>

#include "tests/host/training.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

/// Counts what it has given out, and has no more to give after `blocks_left`.
struct CountingHeap {
  static constexpr std::align_val_t alignment{Allocator::alignment};

  Allocator allocator() {
    return {.allocate = [](void* context, size_t size) -> void* {
              auto& heap = *static_cast<CountingHeap*>(context);
              if (heap.blocks_left-- <= 0) return nullptr;
              heap.bytes += static_cast<int64_t>(size);
              return operator new(size, alignment);
            },
            .deallocate =
                [](void* context, void* block, size_t size) {
                  static_cast<CountingHeap*>(context)->bytes -= static_cast<int64_t>(size);
                  operator delete(block, alignment);
                },
            .context = this};
  }

  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> blocks_left = INT64_MAX;
};

class HostMemory : public ::testing::Test {
 protected:
  void SetUp() override {
    trained_weights(0, 8);
    release_pool();
    lasting = pool_bytes();
  }
  void TearDown() override {
    set_pool_limit(no_pool_limit);
    set_allocator({});
    EXPECT_EQ(heap.bytes, 0);
    EXPECT_EQ(pool_bytes(), lasting);
  }

  CountingHeap heap;
  int64_t lasting = 0;
};

TEST_F(HostMemory, TrainingUsesTheHostsAllocatorAndGivesEverythingBack) {
  const Tensor expected = trained_weights(1);
  set_allocator(heap.allocator());
  const int64_t before = pool_bytes();
  EXPECT_TRUE(same_bits(trained_weights(1), expected));
  EXPECT_GT(heap.bytes, 1 << 20);
  EXPECT_NEAR(heap.bytes, pool_bytes() - before, 10'000);
  release_pool();
  EXPECT_EQ(heap.bytes, 0);
}

TEST_F(HostMemory, ABlockReturnsToTheAllocatorThatItCameFrom) {
  for (const int64_t size : {10, 1'000'000}) {
    Tensor built_in = ones(size);
    set_allocator(heap.allocator());
    Tensor hosted = ones(size);
    built_in = {};
    set_allocator({});
    EXPECT_GT(heap.bytes, 4 * size);
    hosted = {};
    release_pool();
    EXPECT_EQ(heap.bytes, 0);
  }
}

TEST_F(HostMemory, ABadAllocatorOrLimitIsRefused) {
  EXPECT_THAT(error_of([] { set_pool_limit(-1); }), HasSubstr("must not be negative"));
  EXPECT_THAT(error_of([&] { set_allocator({.allocate = heap.allocator().allocate}); }), HasSubstr("give both"));
  alignas(64) static char space[4096];
  set_allocator({[](void*, size_t) -> void* { return space + 16; }, [](void*, void*, size_t) {}});
  EXPECT_THAT(error_of([] { ones(3); }), HasSubstr("align each block to 64 bytes"));
}

TEST_F(HostMemory, IdleBlocksGiveWayToTheLimitAndTensorsInUseDoNot) {
  constexpr int64_t mebibyte = 1 << 20;
  zeros(16 * mebibyte, {uint8});
  set_pool_limit(lasting + 10 * mebibyte);
  EXPECT_EQ(pool_limit(), lasting + 10 * mebibyte);
  EXPECT_EQ(pool_bytes(), lasting);
  {
    const Tensors idle_soon = {zeros(mebibyte, {uint8}), zeros(mebibyte, {uint8}), zeros(mebibyte, {uint8})};
  }
  const Tensor held = zeros(7 * mebibyte, {uint8});
  EXPECT_THAT(error_of([&] { clone(held); }),
              ::testing::MatchesRegex("clone: out of memory: [0-9]+ bytes are needed; .* its limit is [0-9]+"));
  EXPECT_LE(pool_bytes(), pool_limit());
}

TEST_F(HostMemory, TrainingUnderAnyLimitIsRightOrThrows) {
  const Tensor expected = trained_weights(0);
  int refusals = 0;
  for (int64_t room = 0;; room += room / 4 + 1000, ++refusals) {
    release_pool();
    set_pool_limit(pool_bytes() + room);
    const std::string error = error_of([&] { EXPECT_TRUE(same_bits(trained_weights(0), expected)); });
    EXPECT_LE(pool_bytes(), pool_limit());
    if (error == "no error") break;
    ASSERT_THAT(error, HasSubstr("out of memory"));
  }
  EXPECT_GT(refusals, 10);
}

TEST_F(HostMemory, ACellSurvivesRunningOutAtEachAllocation) {
  Draw draw;
  const Tensor weight = parameter(draw.reals({4, 3}));
  const Tensors batches = {draw.reals({5, 4}), draw.reals({5, 4}), draw.reals({7, 4}), draw.reals({9, 4})};
  const auto gradient = [&](const Cell& cell, const Tensor& x) {
    Tape tape(cell, x);
    return tape.gradient(mean(tanh(matmul(x, weight)) * 2), weight)[0];
  };
  set_allocator(heap.allocator());
  int64_t allowed = 0;
  for (bool ran_out = true; ran_out; ++allowed) {
    const Cell cell;
    release_pool();
    heap.blocks_left = allowed;
    ran_out = error_of([&] {
                for (const Tensor& x : batches) gradient(cell, x);
              }) != "no error";
    heap.blocks_left = INT64_MAX;
    for (const Tensor& x : batches) ASSERT_TRUE(same_bits(gradient(cell, x), gradient(Cell(), x))) << allowed;
  }
  EXPECT_GT(allowed, 10);
}

}  // namespace
}  // namespace topcell::testing
