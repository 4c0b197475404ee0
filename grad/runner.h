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
  /// A register, or if negative the complement of a constant's position.
  using Register = int32_t;
  static constexpr Register nowhere = INT32_MAX;

  struct Instruction {
    const detail::Definition* definition;
    uint32_t first_attribute;
    uint32_t first_operand;  // its inputs, and then the registers that die with it
    uint32_t input_count;
    uint32_t dying_count;
    Register first_result;
    uint32_t result_count;
    Register donor;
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
