#include <gmock/gmock.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "kernels/machine/threads.h"
#include "tests/host/host_tasks.h"
#include "tests/host/programs/guest.h"
#include "tests/host/training.h"

namespace topcell::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ExitedWithCode;
using ::testing::StartsWith;

class HostProcess : public ::testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    set_thread_count(2);
  }
  void TearDown() override {
    set_thread_count(threads_);
    set_logs_retraces(false);
    set_log_sink({});
  }

 private:
  int threads_ = thread_count();
};

TEST_F(HostProcess, StepsInTheHostsTasksEqualTheirSerialRuns) {
  constexpr int models = 8;
  const tbb::global_control more_workers(tbb::global_control::max_allowed_parallelism, 5);
  std::vector<Tensor> in_default_arena(models), in_own_arena(models);
  run_host_tasks(models, [&](int i) { in_default_arena[i] = trained_weights(i); });
  tbb::task_arena(5).execute([&] { run_host_tasks(models, [&](int i) { in_own_arena[i] = trained_weights(i); }); });
  set_thread_count(1);
  for (int i = 0; i < models; ++i) {
    const Tensor serial = trained_weights(i);
    EXPECT_TRUE(same_bits(in_default_arena[i], serial)) << i;
    EXPECT_TRUE(same_bits(in_own_arena[i], serial)) << i;
  }
}

TEST_F(HostProcess, WorkStaysInTheHostsArena) {
  const int usual = tbb::info::default_concurrency();
  const tbb::global_control more_workers(tbb::global_control::max_allowed_parallelism, usual + 2);
  const auto widths_seen = [] {
    std::vector<int> widths(16);
    kernels::for_tasks(std::ssize(widths), 1e9, [&](int64_t i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      widths[i] = tbb::this_task_arena::max_concurrency();
    });
    return widths;
  };
  set_thread_count(usual + 2);
  EXPECT_THAT(widths_seen(), Each(usual + 2));
  EXPECT_THAT(tbb::task_arena(usual + 1).execute(widths_seen), Each(usual + 1));
  if (usual > 1) {
    EXPECT_THAT(tbb::task_arena(1).execute(widths_seen), Each(1));
  }
}

TEST_F(HostProcess, AForkedChildTrains) {
  const Tensor expected = trained_weights(0);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(same_bits(trained_weights(0), expected) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(HostProcess, OneThreadAskedForStartsNone) {
  const auto train = [] {
    set_thread_count(1);
    trained_weights(0);
    _exit(static_cast<int>(running_threads()));
  };
  EXPECT_EXIT(train(), ExitedWithCode(1), "");
}

TEST_F(HostProcess, NothingIsPrintedAndNoSignalIsHandled) {
#ifdef TOPCELL_SANITIZED
  GTEST_SKIP() << "A sanitizer handles signals itself.";
#endif
  const auto train = [] {
    std::fflush(stdout);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    trained_weights(0);
    int handled = 0;
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action = {};
      handled +=
          sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    }
    std::exit(handled);
  };
  EXPECT_EXIT(train(), ExitedWithCode(0), "^$");
}

TEST_F(HostProcess, FloatingPointModesStayAsTheHostSetThem) {
  for (const int rounding : {FE_DOWNWARD, FE_TONEAREST}) {
    std::fesetround(rounding);
    trained_weights(0);
    const auto check = [&](int) {
      const volatile float smallest = std::numeric_limits<float>::denorm_min();
      EXPECT_GT(smallest * 2, 0) << "denormals are flushed";
    };
    check(0);
    run_host_tasks(100, check);
    EXPECT_EQ(std::fegetround(), rounding);
    EXPECT_EQ(fegetexcept(), 0);
  }
}

TEST_F(HostProcess, TheSinkGetsTheLogThatWasAskedFor) {
  std::vector<std::string> lines;
  set_log_sink([&](std::string_view line) { lines.emplace_back(line); });
  trained_weights(0, 8);
  EXPECT_THAT(lines, ElementsAre());

  set_logs_retraces(true);
  ::testing::internal::CaptureStderr();
  trained_weights(0, 8);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(lines, ElementsAre(StartsWith("cell, step 1: recorded"), StartsWith("cell, step 3: rebuilt")));
  EXPECT_THAT(lines, Each(::testing::EndsWith(".")));
}

TEST_F(HostProcess, AReplacedCallbackMayUseItsCellAsItGoes) {
  Cell cell;
  int64_t steps = -1;
  cell.on_miss([context = std::shared_ptr<void>(nullptr, [&](void*) { steps = cell.stats().steps; })](const Miss&) {});
  cell.on_miss({});
  EXPECT_EQ(steps, 0);
}

TEST_F(HostProcess, ASinkMayRemoveItself) {
  set_logs_retraces(true);
  set_log_sink([](std::string_view) { set_log_sink({}); });
  ::testing::internal::CaptureStderr();
  trained_weights(0, 8);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), StartsWith("cell, step 3: rebuilt"));
}

}  // namespace
}  // namespace topcell::testing
