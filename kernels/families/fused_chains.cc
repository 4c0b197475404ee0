#include <algorithm>
#include <ranges>
#include <vector>

#include "kernels/families/fused.h"

namespace topcell::kernels {
namespace {

CheapFunction cheap_function_of(const FusedProgram::Instruction& instruction) {
  static const int functions[] = {0,
                                  find_map("neg"),
                                  find_map("square"),
                                  find_map("relu"),
                                  find_map("add"),
                                  find_map("sub"),
                                  find_map("mul"),
                                  find_map("div"),
                                  find_map("relu_backward"),
                                  find_map("tanh_backward"),
                                  find_map("sigmoid_backward")};
  const int* found = std::ranges::find(functions, instruction.function);
  if (found == std::end(functions) || !is_floating(instruction.operands)) return CheapFunction::none;
  return static_cast<CheapFunction>(found - functions);
}

/// Clears `is_stored` where only the next instruction reads a result, and reads it from registers.
void find_stores(std::span<FusedProgram::Instruction> instructions, int32_t first_temporary) {
  std::vector<bool> is_loaded_later;  // by buffer, for what it holds at this point of the program
  for (FusedProgram::Instruction& instruction : std::views::reverse(instructions)) {
    const size_t buffers = std::max(instruction.out, std::ranges::max(instruction.inputs)) + 1;
    is_loaded_later.resize(std::max(buffers, is_loaded_later.size()));
    instruction.is_stored = instruction.out < first_temporary || is_loaded_later[instruction.out];
    for (int i = 0; i < 3; ++i) {
      if (i != instruction.held_input) is_loaded_later[instruction.inputs[i]] = true;
    }
    // This also undoes the marks of the inputs that the function does not have.
    is_loaded_later[instruction.out] = false;
  }
}

}  // namespace

void find_chains(std::span<FusedProgram::Instruction> instructions, int32_t first_temporary) {
  FusedProgram::Instruction* start = nullptr;
  for (size_t i = 0; i < instructions.size(); ++i) {
    FusedProgram::Instruction& next = instructions[i];
    next.cheap = cheap_function_of(next);
    if (next.cheap == CheapFunction::none) {
      start = nullptr;
    } else if (!start || start->operands != next.operands || start->chain_length == longest_chain) {
      start = &next;
    } else {
      ++start->chain_length;
      const int32_t held = instructions[i - 1].out;
      if (next.inputs[1] == held) next.held_input = 1;
      if (next.inputs[0] == held) next.held_input = 0;
    }
  }
  find_stores(instructions, first_temporary);
}

}  // namespace topcell::kernels
