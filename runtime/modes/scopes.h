#pragma once

// The library's own scopes over the members of `ThreadState`. Note [Modes] says how they combine.

#include <topcell/detail/thread_state.h>

#include <type_traits>
#include <utility>

namespace topcell {

using detail::Audit;
using detail::Observer;
using detail::OverrideScope;
using detail::ProfileSpan;
using detail::thread_state;
using detail::ThreadState;
using detail::Tracer;
using detail::Transform;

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

/// Shows this thread's ops to `audit`.
struct Audited : ScopedValue<Audit*> {
  explicit Audited(Audit* audit) : ScopedValue(thread_state.audit, audit) {}
};

/// For work inside audited code that the audit must not take for the user's.
struct Unaudited : Audited {
  Unaudited() : Audited(nullptr) {}
};

/// Lets ops read their inputs as they did under `substitution`, which is one of those that are open.
struct SubstitutedBy : ScopedValue<const Substitution*> {
  explicit SubstitutedBy(const Substitution* substitution) : ScopedValue(thread_state.substitution, substitution) {}
};

/// Lets ops read the very tensors that they are given, as when those are stand-ins already.
struct Unsubstituted : SubstitutedBy {
  Unsubstituted() : SubstitutedBy(nullptr) {}
};

/// Hands this thread's ops to `transform`, or to none if it is null.
struct TransformedBy : ScopedValue<Transform*> {
  explicit TransformedBy(Transform* transform) : ScopedValue(thread_state.transform, transform) {}
};

/// Hands this thread's ops to `tracer` instead of running them.
struct TracedBy : ScopedValue<Tracer*> {
  explicit TracedBy(Tracer* tracer) : ScopedValue(thread_state.tracer, tracer) {}
};

/// Runs ops for real in the middle of a trace.
struct Untraced : TracedBy {
  Untraced() : TracedBy(nullptr) {}
};

/// Lets only the overrides from `chain` on apply, or none if it is null. The user's code may end an override that is
/// hidden meanwhile, so the hidden chain is kept where `unlink` finds it.
class detail::OverrideScope {
 public:
  explicit OverrideScope(OverrideLink* chain)
      : hidden_(std::exchange(thread_state.overrides, chain)),
        outer_(std::exchange(thread_state.override_scope, this)) {}
  OverrideScope(const OverrideScope&) = delete;
  OverrideScope& operator=(const OverrideScope&) = delete;
  ~OverrideScope() {
    thread_state.overrides = hidden_;
    thread_state.override_scope = outer_;
  }

  /// Takes `link` out of this thread's chain, and out of every hidden one.
  static void unlink(const OverrideLink& link);

 private:
  OverrideLink* hidden_;
  OverrideScope* outer_;
};

}  // namespace topcell
