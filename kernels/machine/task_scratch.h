#pragma once

namespace topcell::kernels {

/// For a scope, the thread keeps its `Scratch` memory where another thread can release it afterwards. A worker runs
/// nothing but tasks, and would otherwise hold its memory for good.
class TaskScratch {
 public:
  TaskScratch();
  TaskScratch(const TaskScratch&) = delete;
  TaskScratch& operator=(const TaskScratch&) = delete;
  ~TaskScratch();

 private:
  void* own_;
};

/// Frees the `Scratch` memory that this thread keeps, and what finished tasks have left.
void release_scratch();

}  // namespace topcell::kernels
