#include "tests/faults/shortage.h"

#include <topcell/memory.h>

#include <atomic>
#include <cstdlib>

#include "runtime/modes/observer.h"
#include "runtime/tensor/pool.h"
#include "runtime/tensor/storage.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

// A sanitized library is many times slower, so there a sample of the allocations fails.
#ifdef TOPCELL_SANITIZED
constexpr int64_t stride = 13;
#else
constexpr int64_t stride = 1;
#endif

constinit std::atomic<int64_t> live_blocks = 0;
constinit std::atomic<bool> in_step = false;
constinit std::atomic<int64_t> until_failure = 0;
constinit std::atomic<bool> shortage_lasts = false;
// The pool asks twice for a block.
constinit thread_local bool refuses_retry = false;

bool refuses(bool is_pools) {
  if (!in_step) return false;
  if (std::exchange(refuses_retry, false)) return true;
  const int64_t left = until_failure--;
  refuses_retry = left == 0 && is_pools;
  return left == 0 || (left < 0 && shortage_lasts);
}

void* take_block(size_t bytes, size_t alignment) {
  void* block = nullptr;
  if (posix_memalign(&block, alignment, bytes) != 0) std::abort();
  ++live_blocks;
  return block;
}

void give_block(void* block) {
  live_blocks -= block != nullptr;
  std::free(block);
}

/// Whether the step was refused memory, and said so.
bool runs_out(const std::function<void()>& step) {
  const ScopedValue<bool> clean(refuses_retry, false);
  in_step = true;
  try {
    step();
    return in_step = false;
  } catch (const std::bad_alloc&) {
    in_step = false;
  } catch (const OutOfMemory&) {
    in_step = false;
  } catch (...) {
    in_step = false;
    throw;
  }
  return true;
}

bool thread_is_at_rest() {
  return !thread_state.observers && !thread_state.tracer && !thread_state.substitution && !thread_state.overrides &&
         !thread_state.audit && !thread_state.transform && thread_state.paused_up_to == 0 && !op::Call::outermost();
}

/// Sets `struck` if the run makes more than `allowed` allocations.
void take_disturbed(const Steps& run, const std::vector<Tensors>& expected, int64_t allowed, bool& struck) {
  release_pool();
  until_failure = allowed;
  for (int i = 0; i < std::ssize(expected); ++i) {
    Tensors results;
    const std::function<void()> step = [&] { results = run(i); };
    if (!struck) {
      const bool threw = runs_out(step);
      struck = until_failure < 0;
      ASSERT_EQ(threw, struck) << "step " << i;
      ASSERT_TRUE(thread_is_at_rest());
    }
    if (struck) step();
    ASSERT_EQ(results.size(), expected[i].size());
    for (size_t k = 0; k < results.size(); ++k) {
      ASSERT_TRUE(same_bits(results[k], expected[i][k])) << "step " << i << ", result " << k;
    }
  }
}

}  // namespace

void fail_each_allocation(int steps, const std::function<Steps()>& start) {
  // A thread with no room keeps no block, so that each one that it asks for can fail.
  static_cast<void>(Ints(1));
  release_pool();
  const ScopedValue<size_t> no_room(pool::thread_cache.room, 0);

  std::vector<Tensors> expected;
  for (const Steps run = start(); std::ssize(expected) < steps;) {
    Tensors results;
    for (const Tensor& result : run(static_cast<int>(expected.size()))) results.push_back(dense_copy(result));
    expected.push_back(results);
  }

  int64_t allowed = 0;
  for (bool struck = true; struck; allowed += stride) {
    for (const bool lasts : {false, true}) {
      shortage_lasts = lasts;
      release_pool();
      const int64_t before = live_blocks;
      take_disturbed(start(), expected, allowed, struck = false);
      release_pool();
      const int64_t leaked = live_blocks - before;
      ASSERT_FALSE(::testing::Test::HasFailure()) << "at allocation " << allowed << (lasts ? " and on" : " alone");
      ASSERT_EQ(leaked, 0) << "at allocation " << allowed;
    }
  }
  EXPECT_GT(allowed, steps);
  ::testing::Test::RecordProperty("allocations", static_cast<int>(allowed));
}

}  // namespace topcell::testing

using topcell::testing::give_block;
using topcell::testing::refuses;
using topcell::testing::take_block;

// A sanitizer defines each form by itself, so those that may free one another's blocks are all replaced.
void* operator new(size_t bytes) {
  return refuses(false) ? throw std::bad_alloc() : take_block(bytes, alignof(std::max_align_t));
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  return refuses(false) ? throw std::bad_alloc() : take_block(bytes, static_cast<size_t>(alignment));
}
void* operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
  return refuses(true) ? nullptr : take_block(bytes, static_cast<size_t>(alignment));
}
// Its callers, such as a stable sort, do without the block, so its failure would be no error.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return take_block(bytes, alignof(std::max_align_t));
}
void operator delete(void* block) noexcept { give_block(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { give_block(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { give_block(block); }
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { give_block(block); }
