#pragma once

#include <functional>

#include "runtime/graph/graph.h"

namespace topcell {

/// A graph laid out for running, with its memory plan: each value is freed after its last use, and an elementwise op
/// writes over an input that dies with it. It is immutable; a run's values live in that run's registers.
class Runner {
 public:
  Runner() = default;
  explicit Runner(const Graph& graph);

  /// Takes one tensor for each parameter, and gives one for each output. No tape sees the ops.
  PoolVector<Tensor> run(PoolVector<Tensor> arguments, const std::function<void()>& after_effect = {}) const;
  size_t bytes() const;

 private:
  /// The number of a register. A negative number names a constant: -1 is `constants_[0]`, -2 the next, and so on.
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
  };

  std::vector<Instruction> instructions_;
  std::vector<uint64_t> attributes_;
  std::vector<Register> operands_;
  std::vector<Tensor> constants_;
  std::vector<std::shared_ptr<const Graph>> callees_;
  std::vector<Register> unused_parameters_;
  std::vector<Register> outputs_;
  Register register_count_ = 0;
  size_t most_inputs_ = 0;
};

}  // namespace topcell
