#pragma once

#include <topcell/detail/definition.h>
#include <topcell/scopes.h>

namespace topcell {

class Audit;
class Observer;
class Tracer;
namespace detail {
struct OverrideLink;
}

/// Everything besides its operands that decides what an op does on this thread.
struct ThreadState {
  Observer* observers;  // the latest opened comes first
  uint64_t opened;
  uint64_t paused;  // the observers with a serial number up to this one
  Tracer* tracer;
  const Substitution* substitution;
  detail::OverrideLink* overrides;  // the latest opened comes first
  Audit* audit;
};
extern constinit thread_local ThreadState thread_state;

/// Sees each op of its thread after it has run, as a tape does.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() { close(); }

  virtual void record(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) = 0;
  /// Whether the tensor with this id is the result of a recorded op.
  virtual bool computed(uint64_t id) const = 0;
  virtual bool tracks(const Tensor& tensor) const = 0;

  void open();
  void close();
  bool is_open() const { return thread_ != nullptr; }
  bool is_open_elsewhere() const { return thread_ && thread_ != &thread_state; }
  bool is_paused() const { return serial_ <= thread_state.paused; }
  Observer* outer() const { return outer_; }

 private:
  const ThreadState* thread_ = nullptr;
  Observer* outer_ = nullptr;
  uint64_t serial_ = 0;
};

/// Calls `visit` with each observer of this thread that is not paused.
template <class Visit>
[[gnu::always_inline]] inline void for_recording_observers(const Visit& visit) {
  for (Observer* observer = thread_state.observers; observer && !observer->is_paused(); observer = observer->outer()) {
    visit(*observer);
  }
}

inline bool is_recording() { return thread_state.observers && !thread_state.observers->is_paused(); }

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

/// Gives a variable another value for a scope.
template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, std::type_identity_t<T> value)
      : variable_(variable), before_(std::exchange(variable, value)) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

}  // namespace topcell
