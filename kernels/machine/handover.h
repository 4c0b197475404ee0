#pragma once

#ifdef TOPCELL_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace topcell::kernels {

/// An edge of happens-before that ThreadSanitizer cannot see inside oneTBB. For files that `topcell_calls_tbb` names.
struct Handover {
#ifdef TOPCELL_THREAD_SANITIZER
  void release() { __tsan_release(this); }
  void acquire() { __tsan_acquire(this); }
  ~Handover() { acquire(); }  // the join, also when a task has thrown
#else
  void release() {}
  void acquire() {}
#endif
};

}  // namespace topcell::kernels
