#pragma once

#include <cstdint>

namespace topcell::kernels {

/// Calls `task(context, i)` for each i in [0, count), on several threads if there are any.
/// A task's exception reaches the caller. Inside a task, it runs on that task's thread alone.
void run_tasks(int64_t count, void (*task)(const void* context, int64_t index), const void* context);

/// Less work than this stays on the calling thread. Sharing it costs a microsecond or two while the workers are awake,
/// and about ten once they have gone to sleep, which they do after a hundred without work.
inline constexpr double parallel_nanoseconds = 15'000;

/// Calls `task(i)` for each i in [0, count). `nanoseconds` estimates all of them on one thread.
/// Split by shape alone: then one thread and many run the same tasks, and give the same bits.
template <class Task>
void for_tasks(int64_t count, double nanoseconds, const Task& task) {
  if (count > 1 && nanoseconds >= parallel_nanoseconds) {
    run_tasks(count, [](const void* context, int64_t i) { (*static_cast<const Task*>(context))(i); }, &task);
  } else {
    for (int64_t i = 0; i < count; ++i) task(i);
  }
}

/// Calls `task(begin, end)` on consecutive ranges of `grain` indices (the last may be shorter) that cover [0, count).
template <class Task>
void for_ranges(int64_t count, int64_t grain, double nanoseconds, const Task& task) {
  int64_t ranges = count > 0 ? 1 : 0;
  if (count > grain) ranges = (count + grain - 1) / grain;
  for_tasks(ranges, nanoseconds, [&](int64_t i) {
    const int64_t begin = i * grain;
    task(begin, count - begin < grain ? count : begin + grain);
  });
}

}  // namespace topcell::kernels
