#pragma once

#include <topcell/detail/definition.h>

#include "kernels/layout/map.h"

namespace topcell {

/// Infers an op's results and runs its kernel. Nothing is recorded or traced.
/// A result that is already defined is the storage of the op's accumulator.
void run(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results);

/// The same for an elementwise op. `dying` is null, or an input that nobody reads afterwards: if it is its storage's
/// sole holder and has the result's type, it becomes the result.
Tensor run_elementwise(const detail::Definition& definition, op::Inputs inputs, Tensor* dying);

kernels::MapLoop find_loop(const detail::Definition& definition, DType operands);

/// An elementwise op's inner loop; fails if it has none for that dtype.
inline kernels::MapLoop loop_of(const detail::Definition& definition, DType operands) {
  const int function = definition.map.load(std::memory_order_relaxed);
  const kernels::MapLoop loop = function < 0 ? nullptr : kernels::map_loop(function, operands);
  return loop ? loop : find_loop(definition, operands);
}

}  // namespace topcell
