#pragma once

#include <topcell/detail/definition.h>
#include <topcell/scopes.h>

#include "runtime/modes/scopes.h"

namespace topcell {

/// Does what the executor's `run` does, to the bit, by a way of its own.
class OpRunner {
 public:
  virtual void run(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) = 0;

 protected:
  ~OpRunner() = default;
};

/// Sees each op of its thread after it has run. A tape is one, and so is the recorder of a step.
class detail::Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() { close(); }

  virtual void record(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) = 0;
  /// Whether the tensor with this id is the result of a recorded op.
  virtual bool computed(uint64_t /*id*/) const { return false; }
  /// Whether a gradient can flow from the tensor.
  virtual bool tracks(const Tensor& /*tensor*/) const { return false; }

  void open();
  void close();
  bool is_open() const { return thread_ != nullptr; }
  bool is_open_elsewhere() const { return thread_ && thread_ != &thread_state; }
  bool is_paused() const { return serial_ <= thread_state.paused_up_to; }
  /// It is hidden while a transform around it calls ops of its own.
  bool is_hidden() const { return times_hidden_ != 0; }
  void hide(int times) { times_hidden_ += times; }
  uint64_t serial() const { return serial_; }
  Observer* outer() const { return outer_; }
  OpRunner* runner() const { return runner_; }

 protected:
  /// It runs this thread's ops while the observer is open, paused or not, unless a later observer has one too.
  void set_runner(OpRunner* runner) { runner_ = runner; }

 private:
  OpRunner* runner_ = nullptr;
  const ThreadState* thread_ = nullptr;
  Observer* outer_ = nullptr;
  uint64_t serial_ = 0;
  int times_hidden_ = 0;
};

/// Calls `visit` with each observer of this thread that is neither paused nor hidden.
template <class Visit>
[[gnu::always_inline]] inline void for_recording_observers(const Visit& visit) {
  for (Observer* observer = thread_state.observers; observer && !observer->is_paused(); observer = observer->outer()) {
    if (!observer->is_hidden()) [[likely]] {
      visit(*observer);
    }
  }
}

inline bool is_recording() {
  bool has_any = false;
  for_recording_observers([&](const Observer& /*observer*/) { has_any = true; });
  return has_any;
}

/// Whether any tape that is recording tracks it.
inline bool is_tracked(const Tensor& tensor) {
  bool tracked = false;
  for_recording_observers([&](const Observer& tape) { tracked |= tape.tracks(tensor); });
  return tracked;
}

/// What ops read when they are given `tensor`.
inline const Tensor& resolved(const Tensor& tensor) {
  return thread_state.substitution ? thread_state.substitution->resolve(tensor) : tensor;
}

/// What the host reads, writes and freezes when it is given `tensor`. Only `call_with` replaces that.
inline const Tensor& resolved_for_host(const Tensor& tensor) {
  const Substitution* scope = thread_state.substitution;
  const bool is_only_for_ops = scope && scope->replaces(tensor.id()) && !scope->find_whole(tensor.id());
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): as std::min does
  return is_only_for_ops ? tensor : resolved(tensor);
}

}  // namespace topcell
