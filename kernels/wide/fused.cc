// An interpreter whose one register is a tile of eight packets. The cost of choosing an instruction is shared by all of
// them, and a result that only the next instruction reads never reaches memory.

#include "kernels/families/fused_table.h"
#include "kernels/wide/cheap_functions.h"

namespace topcell::kernels {
namespace {

constexpr int packets_in_chain_tile = 8;

/// What an action does: one code for each function and each side on which the held tile may stand, and two more.
constexpr int action_code(CheapFunction function, bool holds_right = false) {
  return 2 * static_cast<int>(function) + holds_right;
}
constexpr int load_code = action_code(CheapFunction::none, false);
constexpr int store_code = action_code(CheapFunction::none, true);

/// A chain with every choice made that is the same for all its tiles, so that an action takes one jump.
template <class T>
class ChainActions {
 public:
  static constexpr int64_t tile_elements = packets_in_chain_tile * lanes<T>;

  ChainActions(std::span<const FusedProgram::Instruction> chain, char* const* at, const bool* is_repeated) {
    const auto add = [&](int code, int32_t buffer) {
      Action& action = actions_[count_++] = {reinterpret_cast<T*>(at[buffer]), -1, code};
      if (!is_repeated[buffer]) return;
      T* copies = copies_[copy_count_++];
      unrolled<packets_in_chain_tile>([&](int k) { store(copies + k * lanes<T>, broadcast(*action.elements)); });
      action = {copies, 0, code};
    };
    for (const FusedProgram::Instruction& instruction : chain) {
      const bool holds_right = instruction.held_input == 1;
      if (instruction.held_input < 0) add(load_code, instruction.inputs[0]);
      add(action_code(instruction.cheap, holds_right), instruction.inputs[holds_right ? 0 : 1]);
      if (instruction.is_stored) add(store_code, instruction.out);
    }
  }

  [[gnu::always_inline]] void run_tile(int64_t first) const {
    Packet<T> held[packets_in_chain_tile] = {};
    for (const Action& action : std::span(actions_, count_)) {
      T* elements = action.elements + (first & action.moves);
      const auto each = [&](auto body) __attribute__((always_inline)) {
        unrolled<packets_in_chain_tile>([&](int k) { body(held[k], elements + k * lanes<T>); });
      };
      const auto alone = [&](auto function)
                             __attribute__((always_inline)) { each([&](Packet<T>& x, T*) { x = function(x); }); };
      const auto left = [&](auto function) __attribute__((always_inline)) {
        each([&](Packet<T>& x, T* other) { x = function(x, load(other)); });
      };
      const auto right = [&](auto function) __attribute__((always_inline)) {
        each([&](Packet<T>& x, T* other) { x = function(load(other), x); });
      };
      using F = CheapFunction;
      switch (action.code) {
        case load_code: each([](Packet<T>& x, T* from) { x = load(from); }); break;
        case store_code: each([](Packet<T>& x, T* to) { store(to, x); }); break;
        case action_code(F::neg): alone(cheap::neg); break;
        case action_code(F::square): alone(cheap::square); break;
        case action_code(F::relu): alone(cheap::relu); break;
        case action_code(F::add): left(cheap::add); break;
        case action_code(F::add, true): right(cheap::add); break;
        case action_code(F::sub): left(cheap::sub); break;
        case action_code(F::sub, true): right(cheap::sub); break;
        case action_code(F::mul): left(cheap::mul); break;
        case action_code(F::mul, true): right(cheap::mul); break;
        case action_code(F::div): left(cheap::div); break;
        case action_code(F::div, true): right(cheap::div); break;
        case action_code(F::relu_backward): left(cheap::relu_backward); break;
        case action_code(F::relu_backward, true): right(cheap::relu_backward); break;
        case action_code(F::tanh_backward): left(cheap::tanh_backward); break;
        case action_code(F::tanh_backward, true): right(cheap::tanh_backward); break;
        case action_code(F::sigmoid_backward): left(cheap::sigmoid_backward); break;
        case action_code(F::sigmoid_backward, true): right(cheap::sigmoid_backward); break;
        default: __builtin_unreachable();
      }
    }
  }

 private:
  struct Action {
    T* elements;
    int64_t moves;  // all ones, or 0 for a tile of copies of one element
    int code;
  };

  Action actions_[3 * longest_chain];
  alignas(packet_bytes) T copies_[2 * longest_chain][tile_elements];
  size_t count_ = 0;
  size_t copy_count_ = 0;
};

template <class T>
[[gnu::flatten]] int64_t run_chain(std::span<const FusedProgram::Instruction> chain, char* const* at,
                                   const bool* is_repeated, int64_t count) {
  constexpr int64_t tile_elements = ChainActions<T>::tile_elements;
  if (count < tile_elements) return 0;
  const ChainActions<T> actions(chain, at, is_repeated);
  int64_t first = 0;
  for (; first + tile_elements <= count; first += tile_elements) actions.run_tile(first);
  return first;
}

}  // namespace

TOPCELL_DEFINE_WIDE(FusedTable, fused){run_chain<float>, run_chain<double>};

}  // namespace topcell::kernels
