#pragma once

// Note [Forward mode]
// No op has a rule of its own for forward mode. Its results' tangents come from one of three facts:
//
//   - An op that is linear in some inputs is its own derivative, so it runs on their tangents.
//   - The Jacobian of a real elementwise op is diagonal, and so its own transpose. Its gradient rule takes the tangent.
//   - Any gradient rule is linear in its seeds. So its own gradient by the seeds, along the tangents, is J v.

#include <topcell/detail/definition.h>

namespace topcell {

/// The tangents of an op's results. One is given for each input. An undefined tensor stands for zeros, in both lists.
Tensors push_forward(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results, const Tensors& tangents);

}  // namespace topcell
