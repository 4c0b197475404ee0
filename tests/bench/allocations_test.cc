#include "bench/allocations.h"

#include <gtest/gtest.h>
#include <topcell/topcell.h>

#include <cstdlib>

#include "bench/trainer.h"

namespace topcell::bench {
namespace {

/// Through a volatile, no compiler can drop the call that made the block.
void* kept(void* block) {
  void* volatile copy = block;
  return copy;
}

TEST(Allocations, EachKindOfCallCounts) {
  const int64_t before = allocation_count();
  std::free(kept(std::malloc(8)));
  std::free(kept(std::realloc(kept(nullptr), 8)));
  std::free(kept(std::calloc(2, 8)));
  std::free(kept(std::aligned_alloc(64, 64)));
  void* aligned = nullptr;
  const int status = posix_memalign(&aligned, 64, 8);
  std::free(kept(aligned));
  operator delete(kept(operator new(8)));
  operator delete(kept(operator new(8, std::align_val_t{64})), std::align_val_t{64});
  EXPECT_EQ(allocation_count() - before, 7);
  EXPECT_EQ(status, 0);
}

TEST(Trainer, CountsAStepsNodesAndChecksItsOutcome) {
  const Tensor weight = parameter(ones(3));
  Trainer trainer({weight, {}, [&](const Tensors& batch) { return sum(tanh(batch[0] * weight)); }});
  const Cost first = trainer.step(ones(3), Outcome::recorded);
  EXPECT_EQ(first.nodes, 3);
  EXPECT_GT(first.allocations, 0);
  EXPECT_THROW(trainer.step(ones(3), Outcome::rebuilt), Error);
}

TEST(NodeCount, CountsOpsAlone) {
  const Tensor x = ones(3);
  Tape tape(Cell(), x);
  tape.watch(x);
  EXPECT_EQ(tape.node_count(), 0);
  tape.gradient(sum(x * x), x);
  EXPECT_EQ(tape.node_count(), 2);
}

TEST(Pool, AFullCacheMakesRoomForTheSizesInUse) {
  const auto allocations_to_hold = [](int count, int64_t floats) {
    const int64_t before = allocation_count();
    Tensors held;
    for (int i = 0; i < count; ++i) held.push_back(zeros(floats));
    return allocation_count() - before;
  };
  // 80 MiB in small blocks is more than a thread keeps.
  release_pool();
  allocations_to_hold(20'000, 1000);
  for (int step = 0; step < 20; ++step) allocations_to_hold(100, 200);
  EXPECT_EQ(allocations_to_hold(100, 200), 0);
  release_pool();
}

class WarmStep : public ::testing::TestWithParam<NamedWorkload> {
 protected:
  void SetUp() override { set_thread_count(1); }
  void TearDown() override {
    set_thread_count(threads_);
    set_auto_dynamic(mode_);
  }

  static void expect_no_allocation(const Workload& workload, std::span<const Tensors> batches) {
    Trainer trainer(workload);
    for (int pass = 0; pass < 3; ++pass) {
      for (const Tensors& batch : batches) trainer.step(batch);
    }
    for (const Tensors& batch : batches) EXPECT_EQ(trainer.step(batch, Outcome::reused).allocations, 0);
  }

 private:
  int threads_ = thread_count();
  AutoDynamic mode_ = auto_dynamic();
};

TEST_P(WarmStep, CallsNoMallocFromBatchToBatch) {
  const Workload workload = GetParam().make();
  expect_no_allocation(workload, std::span(workload.batches).first(4));
}

TEST_P(WarmStep, CallsNoMallocOnOneBatchStaticOrUnknown) {
  const Workload workload = GetParam().make();
  for (const AutoDynamic mode : {AutoDynamic::off, AutoDynamic::shape}) {
    set_auto_dynamic(mode);
    expect_no_allocation(workload, std::span(workload.batches).first(1));
  }
}

INSTANTIATE_TEST_SUITE_P(Workloads, WarmStep, ::testing::ValuesIn(workloads().begin(), workloads().end()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace topcell::bench
