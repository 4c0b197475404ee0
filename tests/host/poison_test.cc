#include "kernels/machine/poison.h"

#include <gtest/gtest.h>
#include <topcell/topcell.h>

#include "kernels/machine/scratch.h"

namespace topcell::testing {
namespace {

/// Sizes within a class, of a whole class, and of the same two kinds for large blocks.
class PoisonedBytes : public ::testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    if (!kernels::poisons_memory) GTEST_SKIP() << "Only AddressSanitizer reports these.";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    release_pool();
  }

  static void touch(void* memory, int64_t at) { static_cast<volatile char*>(memory)[at] = 1; }

  static constexpr const char* report = "AddressSanitizer: use-after-poison";
  const int64_t bytes = GetParam();
};

TEST_P(PoisonedBytes, OfThePoolAreThosePastABlockAndOfAnIdleOne) {
  for (const char* age : {"new", "reused"}) {
    void* block = detail::allocate(bytes);
    touch(block, 0);
    touch(block, bytes - 1);
    EXPECT_DEATH(touch(block, bytes), "AddressSanitizer") << age;
    detail::deallocate(block, bytes);
    EXPECT_DEATH(touch(block, 0), report) << age;
  }
}

TEST_P(PoisonedBytes, OfScratchAreThosePastItsSizeAndItsScope) {
  char* memory = nullptr;
  {
    const kernels::Scratch scratch(bytes);
    memory = scratch.as<char>();
    touch(memory, bytes - 1);
    EXPECT_DEATH(touch(memory, bytes), "AddressSanitizer");
  }
  EXPECT_DEATH(touch(memory, 0), report);
}

INSTANTIATE_TEST_SUITE_P(Sizes, PoisonedBytes, ::testing::Values(3, 4096, 100'001, 1 << 20));

}  // namespace
}  // namespace topcell::testing
