#pragma once

#include "runtime/dispatch/op_table.h"

namespace topcell {

/// The dtype that argument `i` names, unless it is left out.
inline std::optional<DType> dtype_in(const Arguments& arguments, size_t i) {
  return arguments.has(i) ? std::optional(arguments.dtype(i)) : std::nullopt;
}

}  // namespace topcell
