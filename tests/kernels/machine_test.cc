#include <gmock/gmock.h>
#include <sys/wait.h>
#include <topcell/error.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <thread>
#include <vector>

#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"
#include "tests/kernels/each_isa.h"

namespace topcell::kernels {
namespace {

constexpr double long_work = 1e9;

int64_t sum_in_tasks(int64_t count) {
  std::atomic<int64_t> sum = 0;
  for_tasks(count, long_work, [&](int64_t i) { sum += i; });
  return sum;
}

// Long enough for a worker to wake and take a share.
template <class Task>
void run_slow_tasks(const Task& task) {
  for_tasks(16, long_work, [&](int64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    task();
  });
}

TEST(Threads, RangesCoverEachIndexOnce) {
  for (int64_t count : {0, 1, 7, 8, 1001}) {
    std::vector<int> visits(count);
    for_ranges(count, 7, long_work, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_THAT(visits, testing::Each(1));
  }
}

TEST(Threads, AnExceptionReachesTheCaller) {
  EXPECT_THROW(run_slow_tasks([] { throw Error("from a task"); }), Error);
  EXPECT_EQ(sum_in_tasks(100), 4950);
}

TEST(Threads, NestedTasksStayOnTheirThread) {
  run_slow_tasks([] {
    const auto outer = std::this_thread::get_id();
    for_tasks(50, long_work, [&](int64_t) { EXPECT_EQ(std::this_thread::get_id(), outer); });
  });
}

TEST(Threads, WorkersRoundAsTheCallerDoes) {
  for (int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    run_slow_tasks([&] { EXPECT_EQ(std::fegetround(), mode); });
  }
}

TEST(Threads, WorkersKeepAllTheCoresThatTheyAreAllowed) {
  const auto allowed_cores = [] {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    return CPU_COUNT(&cores);
  };
  const int of_caller = allowed_cores();
  for (int round = 0; round < 5; ++round) run_slow_tasks([&] { EXPECT_EQ(allowed_cores(), of_caller); });
}

TEST(Threads, AForkedChildFinishes) {
  run_slow_tasks([] {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(sum_in_tasks(100) == 4950 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Threads, TheCountMustBePositive) { EXPECT_THROW(set_thread_count(0), Error); }

// Runs `report` in a new process with one variable set. What it prints or throws must match `expected`.
template <class Report>
void expect_in_new_process(const char* variable, const char* value, const Report& report, const char* expected) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    setenv(variable, value, 1);
    try {
      std::cerr << report();
    } catch (const Error& error) {
      std::cerr << error.what();
    }
    _exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), expected);
}

TEST(NewProcess, OneThreadStartsNoThread) {
  const auto threads_started = [] {
    const auto count = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); };
    const auto before = count();
    run_slow_tasks([] {});
    return count() - before;
  };
  if (!std::filesystem::exists("/proc/self/task")) GTEST_SKIP() << "threads are counted in /proc";
  expect_in_new_process("TOPCELL_THREADS", "1", threads_started, "^0$");
}

TEST(NewProcess, TooManyThreadsPrintNoWarning) {
  expect_in_new_process("TOPCELL_THREADS", "5000", [] { return sum_in_tasks(100); }, "^4950$");
}

TEST(NewProcess, FollowsOpenMpUnlessItHasACountOfItsOwn) {
  const auto beside = [](const char* ours) {
    return [ours] {
      setenv("TOPCELL_THREADS", ours, 1);
      return thread_count();
    };
  };
  expect_in_new_process("OMP_NUM_THREADS", "7,2", beside(""), "^7$");
  expect_in_new_process("OMP_NUM_THREADS", "7", beside("3"), "^3$");
  expect_in_new_process("OMP_NUM_THREADS", "many", beside(""), "^[1-9][0-9]*$");
}

TEST(NewProcess, ReadsTheEnvironment) {
  const auto isa_name = [] { return name_of(isa()); };
  expect_in_new_process("TOPCELL_ISA", "baseline", isa_name, "^baseline$");
  expect_in_new_process("TOPCELL_ISA", "sse", isa_name, "TOPCELL_ISA must be baseline, avx2 or avx512, but is 'sse'");
  expect_in_new_process("TOPCELL_THREADS", "3", thread_count, "^3$");
  for (const char* malformed : {"0", "-1", "2x", "99999999999"}) {
    expect_in_new_process("TOPCELL_THREADS", malformed, thread_count, "TOPCELL_THREADS must be a whole number");
  }
}

TEST(Scratch, NestsAndIsReused) {
  const auto addresses = [] {
    const Scratch outer(100), inner(100'000);
    return std::pair(outer.as<char>(), inner.as<char>());
  };
  const auto [outer, inner] = addresses();
  EXPECT_NE(outer, inner);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(inner) % 64, 0);
  EXPECT_EQ(addresses(), std::pair(outer, inner));
}

}  // namespace
}  // namespace topcell::kernels
