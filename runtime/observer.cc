#include "runtime/observer.h"

namespace topcell {

constinit thread_local ThreadState thread_state{};

void Observer::open() {
  thread_ = &thread_state;
  serial_ = ++thread_state.opened;
  outer_ = std::exchange(thread_state.observers, this);
}

void Observer::close() {
  if (!std::exchange(thread_, nullptr)) return;
  Observer** link = &thread_state.observers;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

Pause::Pause() noexcept : before_(std::exchange(thread_state.paused, thread_state.opened)) {}

Pause::~Pause() { thread_state.paused = before_; }

}  // namespace topcell
