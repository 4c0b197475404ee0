#pragma once

#include "kernels/families/fused.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// Runs a chain of cheap instructions on as many of `count` elements as fill whole tiles, and gives that number. For
/// each buffer, `at` has its first element, and `is_repeated` says whether that is its only one.
using ChainLoop = int64_t (*)(std::span<const FusedProgram::Instruction> chain, char* const* at,
                              const bool* is_repeated, int64_t count);

struct FusedTable {
  ChainLoop floats;
  ChainLoop doubles;
};

TOPCELL_DECLARE_WIDE(FusedTable, fused);

}  // namespace topcell::kernels
