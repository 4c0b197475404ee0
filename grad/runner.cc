#include "grad/runner.h"

#include "grad/passes/memory_plan.h"
#include "runtime/dispatch/executor.h"
#include "runtime/modes/profile_span.h"

namespace topcell {

Runner::Runner(const Graph& graph) {
  passes::MemoryPlan plan(graph);
  std::vector<Register> register_of(graph.values.size(), nowhere);
  for (const ValueId parameter : graph.parameters) {
    if (plan.freed_after[parameter] == plan.at_start) unused_parameters_.push_back(register_count_);
    register_of[parameter] = register_count_++;
  }
  for (size_t value = 0; value < graph.values.size(); ++value) {
    if (!graph.values[value].constant.defined() || plan.freed_after[value] == plan.at_start) continue;
    register_of[value] = register_of_constant(constants_.size());
    constants_.push_back(graph.values[value].constant);
  }

  instructions_.reserve(graph.nodes.size());
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
    const TypedNode& node = graph.nodes[n];
    Instruction instruction{.definition = node.definition,
                            .first_attribute = static_cast<uint32_t>(attributes_.size()),
                            .first_operand = static_cast<uint32_t>(operands_.size()),
                            .input_count = static_cast<uint32_t>(node.inputs.size()),
                            .dying_count = 0,
                            .first_result = register_count_,
                            .result_count = static_cast<uint32_t>(node.result_count),
                            .donor = plan.donors[n] == plan.no_donor ? nowhere : register_of[plan.donors[n]],
                            .call = node.call};
    attributes_.insert(attributes_.end(), node.attributes.begin(), node.attributes.end());
    if (node.callee) callees_.push_back(node.callee);
    most_inputs_ = std::max(most_inputs_, node.inputs.size());
    for (const ValueId input : node.inputs) operands_.push_back(register_of[input]);
    const auto free_if_dying = [&](ValueId value) {
      if (plan.freed_after[value] != n) return;
      plan.freed_after[value] = plan.never;  // so that an input which is given twice is freed once
      operands_.push_back(register_of[value]);
      ++instruction.dying_count;
    };
    std::ranges::for_each(node.inputs, free_if_dying);
    for (ValueId result = node.first_result; result < node.first_result + node.result_count; ++result) {
      register_of[result] = register_count_++;
      free_if_dying(result);
    }
    instructions_.push_back(instruction);
  }
  for (const ValueId output : graph.outputs) outputs_.push_back(register_of[output]);
}

PoolVector<Tensor> Runner::run(PoolVector<Tensor> arguments, const std::function<void()>& after_effect) const {
  PoolVector<Tensor> registers = std::move(arguments);
  registers.resize(register_count_);
  for (const Register parameter : unused_parameters_) registers[parameter] = {};
  const auto at = [&](Register operand) {
    return operand < 0 ? &constants_[position_of_constant(operand)] : &registers[operand];
  };

  PoolVector<const Tensor*> pointers(most_inputs_);
  for (const Instruction& instruction : instructions_) {
    try {
      const Register* operands = operands_.data() + instruction.first_operand;
      for (uint32_t i = 0; i < instruction.input_count; ++i) pointers[i] = at(operands[i]);
      const op::Inputs inputs(std::span(pointers.data(), instruction.input_count));
      const detail::Definition& definition = *instruction.definition;
      const ProfileSpan span(ProfileSpan::Part::forward, definition.name, instruction.call);
      Tensor* donor = instruction.donor == nowhere ? nullptr : &registers[instruction.donor];
      if (definition.elementwise) {
        registers[instruction.first_result] = run_elementwise(definition, inputs, donor);
      } else {
        if (donor && is_sole_holder(*donor)) registers[instruction.first_result] = alias(*donor);
        topcell::run({&definition, attributes_.data() + instruction.first_attribute}, inputs,
                     {registers.data() + instruction.first_result, instruction.result_count});
        if (definition.has_effect && after_effect) after_effect();
      }
      for (uint32_t i = 0; i < instruction.dying_count; ++i) registers[operands[instruction.input_count + i]] = {};
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      // The message gains the name of the user's call, unless it has that name or comes from a user's closure.
      const op::Call* outer = op::Call::outermost();
      if (instruction.definition->has_effect || !instruction.call || (outer && outer->name() == instruction.call)) {
        throw;
      }
      throw Error(std::string(error.what()) + ", in " + instruction.call);
    }
  }

  PoolVector<Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const Register operand : outputs_) outputs.push_back(*at(operand));
  return outputs;
}

size_t Runner::bytes() const {
  return instructions_.capacity() * sizeof(Instruction) + (attributes_.capacity() + constants_.capacity()) * 8 +
         (operands_.capacity() + outputs_.capacity() + unused_parameters_.capacity()) * sizeof(Register);
}

}  // namespace topcell
