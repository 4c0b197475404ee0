#pragma once

#include <topcell/machine.h>

#include "kernels/layout/map.h"

namespace topcell::kernels {

/// The functions that a fused program can chain in registers.
enum class CheapFunction : uint8_t {
  none,
  neg,
  square,
  relu,
  add,
  sub,
  mul,
  div,
  relu_backward,
  tanh_backward,
  sigmoid_backward
};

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

    // `find_chains` sets these.
    CheapFunction cheap = CheapFunction::none;
    uint8_t chain_length = 1;  // of the chain that starts here
    int8_t held_input = -1;    // the input that the previous instruction of the chain has left in registers, if any
    bool is_stored = true;     // whether anything else reads the result
  };

  std::span<const Instruction> instructions;
  Isa isa;
  int32_t summed_buffers;
  int32_t temporary_buffers;
};

/// A longer chain would read from more arrays at once than a processor prefetches.
inline constexpr int longest_chain = 24;

/// Groups neighbouring cheap instructions into chains. The buffers from `first_temporary` on are read by nothing else.
void find_chains(std::span<FusedProgram::Instruction> instructions, int32_t first_temporary);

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
