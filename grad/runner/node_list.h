#pragma once

#include <functional>

#include "runtime/graph/graph.h"

namespace topcell {

/// A graph laid out for running node by node, on tensors of any sizes. Each value is freed after its last use, and an
/// op may write over an input that dies with it. It is immutable; a run's values live in that run's registers.
struct NodeList {
  /// The number of a register. The parameters come first. A negative number names a constant: -1 is `constants[0]`, -2
  /// the next, and so on.
  using Register = int32_t;
  static constexpr Register nowhere = INT32_MAX;
  static constexpr Register register_of_constant(size_t position) { return ~static_cast<Register>(position); }
  static constexpr int32_t position_of_constant(Register operand) { return ~operand; }

  struct Instruction {
    const detail::Definition* definition;
    uint32_t first_attribute;
    uint32_t first_operand;  // its inputs, and then the registers that die with it
    uint32_t input_count;
    uint32_t dying_count;
    Register first_result;
    uint32_t result_count;
    Register donor;  // the input whose storage the result may take over, or `nowhere`
    const char* call;
    const Graph* callee;  // of a fused node
  };

  /// The values of one run.
  class Registers {
   public:
    Registers(const NodeList& nodes, PoolVector<Tensor> arguments);

    Tensor& operator[](Register number) { return tensors_[number]; }
    /// It may be a constant.
    const Tensor& read(Register operand) const {
      return operand < 0 ? nodes_.constants[position_of_constant(operand)] : tensors_[operand];
    }
    /// It lasts until the next call.
    op::Inputs inputs_of(const Instruction& instruction);
    std::span<Tensor> results_of(const Instruction& instruction) {
      return {tensors_.data() + instruction.first_result, instruction.result_count};
    }
    void execute(const Instruction& instruction, bool may_donate);
    void free_dying(const Instruction& instruction);
    PoolVector<Tensor> outputs() const;

   private:
    const NodeList& nodes_;
    PoolVector<Tensor> tensors_;
    PoolVector<const Tensor*> inputs_;
  };

  explicit NodeList(const Graph& graph);

  /// Executes every node. It calls `after_effect`, unless that is empty, after each one that has an effect.
  void run(Registers& registers, const std::function<void()>& after_effect) const;

  detail::Primitive primitive_of(const Instruction& instruction) const {
    return {instruction.definition, attributes.data() + instruction.first_attribute};
  }
  std::span<const Register> inputs_of(const Instruction& instruction) const {
    return {operands.data() + instruction.first_operand, instruction.input_count};
  }
  size_t bytes() const;

  std::vector<Instruction> instructions;
  std::vector<uint64_t> attributes;
  std::vector<Register> operands;
  std::vector<Tensor> constants;
  std::vector<std::shared_ptr<const Graph>> callees;
  std::vector<Register> unused_parameters;
  std::vector<Register> outputs;
  Register parameter_count = 0;
  Register register_count = 0;
  size_t most_inputs = 0;
};

/// Call it in the handler of what a node's kernel has thrown. It throws that again, with the name of the user's `call`.
[[noreturn]] void rethrow_in_call(const char* call);

}  // namespace topcell
