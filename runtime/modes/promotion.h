#pragma once

// The two modes that take part in choosing an op's dtype. Note [Modes] says how far they reach.

#include <topcell/detail/number_tensors.h>

#include "runtime/modes/scopes.h"

namespace topcell {

/// The default dtype as the user has set it, for this thread or else for the process.
DType users_default_dtype();
/// What `set_default_dtype` does outside a trace.
void set_process_default_dtype(DType dtype);

/// For the body of a public op: whether the user called it, rather than another op or a gradient rule.
inline bool is_users_op() { return thread_state.depth <= 1; }

/// For the body of a public op: what `default_dtype` gives its caller.
inline DType callers_default_dtype() { return is_users_op() ? users_default_dtype() : float32; }

/// Whether it is a number that a running jitted function was given, or one that it has worked out from such numbers.
inline bool stands_for_number(const Tensor& tensor) {
  return thread_state.numbers && thread_state.numbers->contains(tensor);
}

/// For the body of a public op: whether the tensor counts as a number in its promotion.
inline bool promotes_as_number(const Tensor& tensor) { return stands_for_number(tensor) && is_users_op(); }

}  // namespace topcell
