#pragma once

#include "kernels/families/reduce.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// One reduction on one dtype. With a `length` of 0, each gives the identity.
struct ReduceLoops {
  /// Reduces each of `count` consecutive rows of `length` elements.
  void (*rows)(void* out, const void* in, int64_t count, int64_t length);
  /// Reduces each of `count` neighbouring columns of `length` elements that are `stride` apart, from first to last.
  void (*columns)(void* out, const void* in, int64_t count, int64_t length, int64_t stride);
  /// The same, but in the order of `rows`.
  void (*turned_rows)(void* out, const void* in, int64_t count, int64_t length, int64_t stride);
};

/// `arg_extreme` of the columns of one `LineBlock`, whose `length` fits in 32 bits.
using PositionsLoop = void (*)(bool largest, int64_t* out, const void* in, int64_t count, int64_t length,
                               int64_t stride);

/// The arrays are indexed by `Reduction`.
struct ReduceTable {
  ReduceLoops floats[5];
  ReduceLoops doubles[5];
  PositionsLoop float_positions;
  PositionsLoop double_positions;
};

TOPCELL_DECLARE_WIDE(ReduceTable, reduce);

}  // namespace topcell::kernels
