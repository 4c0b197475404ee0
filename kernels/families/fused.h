#pragma once

#include <topcell/machine.h>

#include "kernels/layout/map.h"

namespace topcell::kernels {

/// Elementwise functions over one shape, and sums of their results, run a block at a time so that what lies between
/// them stays in the cache. Each element and each sum has the bits that `map` and `careful_sum` give.
struct FusedProgram {
  /// Buffers are numbered inputs first, then outputs, then what is only summed, then temporaries.
  struct Instruction {
    MapLoop loop;  // in the instruction set `isa`
    int function;
    DType operands;
    int32_t out;
    int32_t inputs[3];  // a function of fewer is given its output for the rest
  };

  std::span<const Instruction> instructions;
  Isa isa;
  int32_t summed_slots;
  int32_t temporary_slots;
};

struct FusedSum {
  int32_t buffer;
  DType dtype;
  unsigned dims;
  void* out;
};

/// `outputs` are contiguous, with the sizes of `shape`, to which the inputs broadcast.
void run_fused(const FusedProgram& program, View shape, std::span<const View> inputs, std::span<const View> outputs,
               std::span<const FusedSum> sums);

}  // namespace topcell::kernels
