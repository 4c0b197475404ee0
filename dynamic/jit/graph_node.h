#pragma once

#include "dynamic/jit/variant.h"

namespace topcell {

/// Runs a variant as one op, which the open tapes record as one node.
Tensors call_variant(const std::shared_ptr<const Variant>& variant, const Tensors& inputs);

}  // namespace topcell
