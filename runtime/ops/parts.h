#pragma once

// What the ops share that take a part of a tensor by bounds, and those that put such a part back.

#include <topcell/op.h>
#include <topcell/ops/arithmetic.h>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/executor.h"
#include "runtime/modes/scopes.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/mapped.h"

namespace topcell::op {

/// Fills the result of an op that changes a part with its first input, unless it is computed in that very storage.
inline void start_from(Tensor& out, const Tensor& whole) {
  if (out.body().data != whole.body().data) kernels::copy(view_of(out), view_of(whole));
}

/// The gradient rule of `take`, whose part `put` puts back. Once `x` has a gradient, `dy` is added to that part of it
/// alone. So a loop over the rows of `x` costs time for the rows, and not for all of `x` at each turn.
template <class Take, class Put>
void give_part(GradBuilder& g, Value x, const Tensor& dy, const Tensor& bounds, Take take, Put put) {
  const Tensor total = g.take_total(x);
  if (!total.defined()) return g.give(x, call(put, expanded_zeros(dy.dtype(), shape_of(x)), dy, bounds));
  const bool holds_stack = total.body().role == Role::mapped && is_sole_holder_of_stack(total);
  Tensor within = call(take, total, bounds);
  const Tensor part = within + dy;
  if (holds_stack) {
    const Tensor &target = unmapped_stack(within), &source = unmapped_stack(part);
    if (target.body().owner == total.body().owner && target.rank() == source.rank()) {
      kernels::copy(view_of(target), view_of(source));
      return g.give(x, total);
    }
  }
  within = {};  // a view would count as another holder of `total`
  // In a graph, the memory plan lets the op write over `total`.
  if (thread_state.tracer || !is_sole_holder(total) || lacks_elements(part) || lacks_elements(bounds))
    return g.give(x, call(put, total, part, bounds));
  Tensor changed = total;
  put.compute(changed, total, part, bounds);
  g.give(x, std::move(changed));
}

}  // namespace topcell::op
