#pragma once

#include <topcell/profiler.h>

#include <atomic>

#include "runtime/modes/scopes.h"

namespace topcell {

/// False once it is known that no profiler runs, so that an op asks nothing more.
extern constinit std::atomic<bool> may_profile;

/// Times a scope for the profilers that are running. Nothing is timed inside a trace, where no op runs.
class detail::ProfileSpan {
 public:
  using Part = ProfileRow::Part;

  /// `subject` says whose work it is, such as a cell's name; null means the op that the user called.
  /// A `forward` span inside another takes that one's part.
  ProfileSpan(Part part, const char* name, const char* subject = nullptr) {
    if (may_profile.load(std::memory_order_relaxed)) [[unlikely]] {
      begin(part, name, subject);
    }
  }
  ProfileSpan(const ProfileSpan&) = delete;
  ProfileSpan& operator=(const ProfileSpan&) = delete;
  ~ProfileSpan() {
    if (name_) [[unlikely]] {
      end();
    }
  }

 private:
  void begin(Part part, const char* name, const char* subject);
  void end() noexcept;

  const char* name_ = nullptr;
  const char* subject_;
  ProfileSpan* outer_;
  int64_t start_;
  int64_t inner_time_;
  Part part_;
};

}  // namespace topcell
