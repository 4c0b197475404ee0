#pragma once

// `replay --vmap` and `replay --forward`, which test those transforms on any trace of version 1.

#include "command/made_up_ops.h"

namespace topcell::command {

/// The step's outputs and then its gradients, as the first of three copies gives them under `vmap`. The others have
/// slightly smaller floating leaves, and it throws unless they give what they do alone.
Tensors play_mapped(const TraceLine& step, StandInOps& stand_ins);

/// Whether the step calls an op whose sizes depend on elements, which `vmap` refuses.
bool has_sizes_from_data(const TraceLine& step);

/// The step's gradients in forward mode. `reverse` are those of the backward pass. If they have many elements, it
/// checks them along a few directions instead, and gives them back.
Tensors forward_gradients(const TraceLine& step, const Tensors& reverse, StandInOps& stand_ins);

}  // namespace topcell::command
