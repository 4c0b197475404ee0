#pragma once

#include "runtime/dispatch/op_table.h"

namespace topcell {

/// The op's parameters with their types and defaults, what it gives, and its documentation; see docs/c-api.md.
std::string signature_json(const OpEntry& entry);

}  // namespace topcell
