#pragma once

// Note [Modes]
// A mode is something besides its operands that decides what an op does. All of a thread's modes stand in its
// `ThreadState`, and each is changed only for the life of a scope. An op meets them in this order:
//
//   1. Overrides.     The public function hands its arguments to the op's override, if it has one, unless the call is
//                     internal. The ops that the override calls go through these steps in their turn.
//   2. Substitution.  Each input is replaced by its stand-in, so that every later step sees only the stand-ins.
//   3. Transforms.    The innermost `vmap` or forward mode makes the results, with ops that go on from step 3 outside
//                     it. The op itself goes on at step 6, where only the tapes inside the transform record it.
//   4. Profiler.      The op is timed from here on, unless it is traced.
//   5. Tracer.        With a tracer the op becomes a node of a graph. Otherwise its kernel runs.
//   6. Observers.     Each tape that is not paused records the op, whether it ran or was traced.
//   7. Audit.         The audit notes what the results depend on.
//
// The check for numbers that are not finite follows step 6. Its switch belongs to the process, as does the list of
// running profilers.
//
// Two modes act between steps 1 and 2, where the public function chooses a dtype: the default dtype, and which tensors
// promote like numbers. Both reach only the op that the user called. The ops that it is composed of and those of
// gradient rules do without, so they give the same under any default, and no saved gradient graph depends on one.
//
// Some scopes switch other modes off:
//
//   - A tracer pauses the tapes that were open, and hides the audit, the overrides and the transforms. Tapes that are
//     opened inside the trace record its placeholders.
//   - A backward pass hides the overrides and the substitution. Unless it is differentiable, it also pauses the tapes
//     and hides the audit.
//   - A kernel runs with no substitution and no audit, since its inputs have been through both.

#include <cstdint>

namespace topcell {
enum class DType : uint8_t;
class Substitution;

namespace op {
class Call;
}

namespace detail {

class Audit;
class NumberTensors;
class Observer;
struct OverrideLink;
class OverrideScope;
class ProfileSpan;
class Tracer;
class Transform;
class WholeSubstitution;

/// Each comment ends with the scopes that change the member. Most are in `runtime/modes/scopes.h`.
struct ThreadState {
  /// The op that the user called, which errors and nodes name. `op::Call`, `op::Call::Suspension`.
  const op::Call* call;
  /// How many of the library's scopes lie between the user's code and here: 1 in the body of the op that the user
  /// called. Ops that are called above 0 are the library's own work, which no override reaches. `op::Call`, `Internal`.
  int depth;

  /// The overrides that apply, with the latest first. `OpOverride`, `OverrideScope`.
  OverrideLink* overrides;
  /// The innermost scope that hides some overrides. `OverrideScope`.
  OverrideScope* override_scope;

  /// The innermost substitution. `Substitution`, `SubstitutedBy`, `Unsubstituted`.
  const Substitution* substitution;
  /// The `call_with` whose result is being copied out. `WholeSubstitution::Returning`.
  const WholeSubstitution* returning_from;

  /// The innermost transform. `TransformedBy`, which each `Transform` holds.
  Transform* transform;

  /// The innermost stretch that is being timed. `ProfileSpan`.
  ProfileSpan* profile_span;

  /// What turns ops into the nodes of a graph. `TracedBy`, which each `Tracer` holds, and `Untraced`.
  Tracer* tracer;

  /// The open tapes, with the latest first. `Observer::open` and `Observer::close`.
  Observer* observers;
  /// The serial number of the latest observer, transform, tracer or audit. These numbers only rise.
  uint64_t last_serial;
  /// Whatever has a serial number up to this one is paused. `Pause`.
  uint64_t paused_up_to;

  /// What follows the user's code that is running. `Audited`, `Unaudited`.
  Audit* audit;

  /// This thread's default dtype, or `boolean` if it has the process's. `DefaultDType`.
  DType default_dtype;
  /// The tensors that promote like numbers, while a jitted function that was given numbers runs. `NumberTensors`.
  NumberTensors* numbers;
};

// A host that hides its own symbols must still share this one with the library.
[[gnu::visibility("default")]] inline constinit thread_local ThreadState thread_state{};

}  // namespace detail
}  // namespace topcell
