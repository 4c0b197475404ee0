#include <pthread.h>

#include "tests/support/checked_cell.h"

// A sanitizer has its own malloc, and only glibc lets a program reach the one that it replaces.
#if defined(__GLIBC__) && !defined(TOPCELL_SANITIZED)
namespace {
constinit thread_local int64_t allocations = 0;
}

extern "C" {
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return ++allocations, __libc_memalign(alignment, size); }
}

namespace topcell::testing {

TEST(Cost, AWarmStepNeverCallsMalloc) {
  CheckedCell cell;
  optim::Adam adam({cell.weight, cell.bias});
  const Tensor batches[] = {cell.draw.reals({8, 4}), cell.draw.reals({5, 4}), cell.draw.reals({1, 4})};
  const auto allocations_of_an_epoch = [&] {
    const int64_t before = allocations;
    for (const Tensor& x : batches) {
      Tape tape(cell, x);
      const Tensor hidden = tanh(matmul(x, cell.weight) + cell.bias);
      adam.step(tape.gradient(mean(square(reshape(hidden, {-1}) * 0.5)), {cell.weight, cell.bias}));
    }
    return allocations - before;
  };
  for (const bool declared : {false, true}) {
    if (declared) cell.set_inputs({Spec(float64, {Symbol("rows"), 4})});
    EXPECT_GT(allocations_of_an_epoch(), 0);
    for (int i = 0; i < 2; ++i) allocations_of_an_epoch();
    EXPECT_EQ(allocations_of_an_epoch(), 0);
  }
}

}  // namespace topcell::testing
#endif

namespace topcell::testing {
namespace {

void* chain_a_million_ops(void* /*unused*/) {
  const auto chain = [](Tensor state) {
    for (int i = 0; i < 1'000'000; ++i) state = -state;
    return sum(state);
  };
  const auto step = [&](Tape tape, int64_t size) {
    const Tensor x = parameter(ones({size}));
    EXPECT_EQ(doubles(tape.gradient(chain(x), x)[0]), std::vector<double>(size, 1));
    return tape.outcome();
  };
  const Cell cell("long", {.budget = int64_t{1} << 30});
  {
    const Tape dropped(cell);
    chain(parameter(ones({1})));
  }
  EXPECT_EQ(step(Tape(), 1), Outcome::interpreted);
  EXPECT_EQ(step(Tape(cell), 1), Outcome::recorded);
  EXPECT_EQ(step(Tape(cell), 2), Outcome::rebuilt);
  EXPECT_EQ(step(Tape(cell), 3), Outcome::reused);
  return nullptr;
}

TEST(Cost, SmallTapesDoNotEachTakeTheRoomOfALongOne) {
  const Tensor x = parameter(ones(1));
  {
    const Tape long_one;
    for (int i = 0; i < 10'000; ++i) neg(x);
  }
  release_pool();
  const int64_t before = pool_bytes();
  std::vector<Tape> waiting;
  for (int i = 0; i < 100; ++i) waiting.emplace_back().finish();
  EXPECT_LT(pool_bytes() - before, 2 << 20);
}

TEST(Cost, AMillionChainedOpsNeedNoStack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 256 << 10), 0);
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, chain_a_million_ops, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace
}  // namespace topcell::testing
