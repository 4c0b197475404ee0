#include "runtime/modes/observer.h"

namespace topcell {

void Observer::open() {
  thread_ = &thread_state;
  serial_ = ++thread_state.last_serial;
  outer_ = std::exchange(thread_state.observers, this);
}

void Observer::close() {
  if (!thread_) return;
  thread_ = nullptr;
  Observer** link = &thread_state.observers;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

Pause::Pause() noexcept : before_(std::exchange(thread_state.paused_up_to, thread_state.last_serial)) {}

Pause::~Pause() { thread_state.paused_up_to = before_; }

}  // namespace topcell
