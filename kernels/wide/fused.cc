// An interpreter whose one register is a tile of eight packets. The cost of choosing an instruction is shared by all of
// them, and a result that only the next instruction reads never reaches memory.

#include "kernels/families/fused_table.h"
#include "kernels/wide/cheap_functions.h"

namespace topcell::kernels {
namespace {

constexpr int packets_in_chain_tile = 8;

template <class T>
[[gnu::flatten]] int64_t run_chain(std::span<const FusedProgram::Instruction> chain, char* const* at,
                                   const bool* is_repeated, int64_t count) {
  constexpr int64_t tile_elements = packets_in_chain_tile * lanes<T>;
  int64_t first = 0;
  for (; first + tile_elements <= count; first += tile_elements) {
    Packet<T> held[packets_in_chain_tile] = {};
    // Sets each held packet to `combine(that packet, the buffer's)`.
    const auto meet = [&](int32_t buffer, auto combine) __attribute__((always_inline)) {
      const T* elements = reinterpret_cast<const T*>(at[buffer]);
      if (is_repeated[buffer]) {
        const Packet<T> copies = broadcast(*elements);
        unrolled<packets_in_chain_tile>([&](int k) { held[k] = combine(held[k], copies); });
      } else {
        unrolled<packets_in_chain_tile>(
            [&](int k) { held[k] = combine(held[k], load(elements + first + k * lanes<T>)); });
      }
    };
    for (const FusedProgram::Instruction& instruction : chain) {
      const auto unary = [&](auto function) __attribute__((always_inline)) {
        unrolled<packets_in_chain_tile>([&](int k) { held[k] = function(held[k]); });
      };
      const auto binary = [&](auto function) __attribute__((always_inline)) {
        if (instruction.held_input == 1) {
          meet(instruction.inputs[0], [&](Packet<T> right, Packet<T> left) { return function(left, right); });
        } else {
          meet(instruction.inputs[1], function);
        }
      };
      if (instruction.held_input < 0) meet(instruction.inputs[0], [](Packet<T>, Packet<T> loaded) { return loaded; });
      switch (instruction.cheap) {
        case CheapFunction::neg: unary(cheap::neg); break;
        case CheapFunction::square: unary(cheap::square); break;
        case CheapFunction::relu: unary(cheap::relu); break;
        case CheapFunction::add: binary(cheap::add); break;
        case CheapFunction::sub: binary(cheap::sub); break;
        case CheapFunction::mul: binary(cheap::mul); break;
        case CheapFunction::div: binary(cheap::div); break;
        case CheapFunction::relu_backward: binary(cheap::relu_backward); break;
        case CheapFunction::tanh_backward: binary(cheap::tanh_backward); break;
        case CheapFunction::sigmoid_backward: binary(cheap::sigmoid_backward); break;
        case CheapFunction::none: break;
      }
      if (!instruction.is_stored) continue;
      T* out = reinterpret_cast<T*>(at[instruction.out]) + first;
      unrolled<packets_in_chain_tile>([&](int k) { store(out + k * lanes<T>, held[k]); });
    }
  }
  return first;
}

}  // namespace

TOPCELL_DEFINE_WIDE(FusedTable, fused){run_chain<float>, run_chain<double>};

}  // namespace topcell::kernels
