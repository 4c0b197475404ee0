#pragma once

#include "runtime/observer.h"

namespace topcell {

/// Gives this thread another chain of overrides, or none, while the user's code runs. That code may end an override
/// which is hidden here.
class OverrideScope {
 public:
  explicit OverrideScope(detail::OverrideLink* chain)
      : hidden_(std::exchange(thread_state.overrides, chain)), outer_(std::exchange(innermost_, this)) {}
  OverrideScope(const OverrideScope&) = delete;
  OverrideScope& operator=(const OverrideScope&) = delete;
  ~OverrideScope() {
    thread_state.overrides = hidden_;
    innermost_ = outer_;
  }

  /// Takes `link` out of this thread's chain, and of every hidden one.
  static void unlink(const detail::OverrideLink& link);

 private:
  static inline constinit thread_local OverrideScope* innermost_ = nullptr;

  detail::OverrideLink* hidden_;
  OverrideScope* outer_;
};

}  // namespace topcell
