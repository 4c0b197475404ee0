#include "kernels/machine/threads.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <sched.h>
#include <topcell/error.h>
#include <topcell/machine.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "kernels/machine/cpu_quota.h"
#include "kernels/machine/handover.h"
#include "kernels/machine/task_scratch.h"

namespace topcell {
namespace {

// 0 until TOPCELL_THREADS has been read.
constinit std::atomic<int> chosen_threads = 0;
constinit thread_local bool in_task = false;

// A child has none of its parent's workers, and oneTBB would wait for them. The host may have started them, so the
// handler is set at load time.
constinit bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

std::string_view variable_text(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// 0 unless the text is a whole number from 1 up.
int count_in(std::string_view text) {
  int count = 0;
  const bool is_whole = std::from_chars(text.data(), text.data() + text.size(), count).ptr == text.data() + text.size();
  return is_whole ? std::max(count, 0) : 0;
}

int threads_in_environment() {
  if (const std::string_view ours = variable_text("TOPCELL_THREADS"); !ours.empty()) {
    if (const int count = count_in(ours)) return count;
    throw Error("TOPCELL_THREADS must be a whole number from 1 up, but is '" + std::string(ours) + "'");
  }
  if (forked) return 1;
  // It has a count for each level of nesting. It may be meant for another library, so a malformed one is no error.
  const std::string_view levels = variable_text("OMP_NUM_THREADS");
  if (const int count = count_in(levels.substr(0, levels.find(',')))) return count;
  return std::min(tbb::info::default_concurrency(), kernels::cpu_quota());
}

// Asking oneTBB for more threads than it allows would print a warning.
int usable_threads() {
  if (in_task || forked || thread_count() == 1) return 1;
  const size_t allowed = tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  return static_cast<int>(std::min<size_t>(thread_count(), allowed));
}

// A thread outside any arena is in one of the default width, so any other width is the host's own choice.
bool stays_in_callers_arena(int threads) {
  const int width = tbb::this_task_arena::max_concurrency();
  return width == threads || width != tbb::info::default_concurrency();
}

// Never destroyed, since a global's destructor may still run an op.
tbb::task_arena& arena_of(int threads) {
  static std::mutex mutex;
  static auto& arenas = *new std::map<int, tbb::task_arena>;
  const std::lock_guard lock(mutex);
  return arenas.try_emplace(threads, threads).first->second;
}

// Linux may wake a worker on the core of the thread that woke it, and in a virtual machine may leave both there for
// seconds. So the worker moves itself to another core that it is allowed, and then allows all of them again.
void leave_core(int core) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

class TaskScope {
 public:
  TaskScope(kernels::Handover& start, kernels::Handover& end) : end_(end) {
    start.acquire();
    in_task = true;
  }
  ~TaskScope() {
    in_task = was_in_task_;
    end_.release();
  }

 private:
  kernels::Handover& end_;
  bool was_in_task_ = in_task;
};

}  // namespace

int thread_count() {
  if (chosen_threads == 0) chosen_threads = threads_in_environment();
  return chosen_threads;
}

void set_thread_count(int count) {
  if (count < 1) throw Error("set_thread_count(" + std::to_string(count) + "): the count must be at least 1");
  chosen_threads = count;
}

void kernels::run_tasks(int64_t count, void (*task)(const void* context, int64_t index), const void* context) {
  const int threads = count > 1 ? usable_threads() : 1;
  if (threads == 1) {
    for (int64_t i = 0; i < count; ++i) task(context, i);
    return;
  }
  Handover start, end;
  const pthread_t caller = pthread_self();
  const int callers_core = sched_getcpu();
  const auto run_range = [&](const tbb::blocked_range<int64_t>& range) {
    if (!pthread_equal(pthread_self(), caller) && sched_getcpu() == callers_core) leave_core(callers_core);
    const TaskScope scope(start, end);
    const TaskScratch scratch;
    for (int64_t i = range.begin(); i < range.end(); ++i) task(context, i);
  };
  // Made on this thread, so that it carries the caller's rounding and denormal modes to the workers.
  tbb::task_group_context group(tbb::task_group_context::isolated, tbb::task_group_context::fp_settings);
  const auto run_all = [&] {
    // Without isolation, a thread that waits here could enter another caller's task.
    tbb::this_task_arena::isolate([&] { tbb::parallel_for(tbb::blocked_range<int64_t>(0, count), run_range, group); });
  };
  start.release();
  if (stays_in_callers_arena(threads)) {
    run_all();
  } else {
    arena_of(threads).execute(run_all);
  }
}

}  // namespace topcell
