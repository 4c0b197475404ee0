#pragma once

#include "runtime/graph/control_flow.h"

namespace topcell {

/// Traces `turn`, and adds the loop to the open trace. `turn` has checked its carry with `require_same_carry`.
Scanned trace_loop(ControlFlow::Kind kind, const ScanFunction& turn, const Tensors& init, const Tensors& sequences);

/// Fails unless a turn has kept the carry's dtypes and shapes. Of a placeholder it checks no size.
void require_same_carry(std::span<const Tensor> before, std::span<const Tensor> after);

}  // namespace topcell
