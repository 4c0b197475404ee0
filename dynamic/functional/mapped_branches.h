#pragma once

// `cond` and `while_loop` outside a trace, for a predicate that differs between the elements of a `vmap`.

#include <topcell/control_flow.h>

namespace topcell {

/// Whether a 0-d `boolean` is true for any element of the batches.
bool is_true_for_any(const Tensor& flag);

/// `cond`, for a 0-d `boolean` that is mapped. Each function runs if any element takes it.
Tensors mapped_cond(const Tensor& flag, const ListFunction& if_true, const ListFunction& if_false,
                    const Tensors& operands);

}  // namespace topcell
