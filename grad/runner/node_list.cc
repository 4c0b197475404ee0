#include "grad/runner/node_list.h"

#include "grad/passes/memory_plan.h"
#include "runtime/dispatch/executor.h"
#include "runtime/modes/profile_span.h"

namespace topcell {

NodeList::NodeList(const Graph& graph) : parameter_count(static_cast<Register>(graph.parameters.size())) {
  passes::MemoryPlan memory(graph);
  std::vector<Register> register_of(graph.values.size(), nowhere);
  for (const ValueId parameter : graph.parameters) {
    if (memory.freed_after[parameter] == memory.at_start) unused_parameters.push_back(register_count);
    register_of[parameter] = register_count++;
  }
  for (size_t value = 0; value < graph.values.size(); ++value) {
    if (!graph.values[value].constant.defined() || memory.freed_after[value] == memory.at_start) continue;
    register_of[value] = register_of_constant(constants.size());
    constants.push_back(graph.values[value].constant);
  }

  instructions.reserve(graph.nodes.size());
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
    const TypedNode& node = graph.nodes[n];
    Instruction instruction{.definition = node.definition,
                            .first_attribute = static_cast<uint32_t>(attributes.size()),
                            .first_operand = static_cast<uint32_t>(operands.size()),
                            .input_count = static_cast<uint32_t>(node.inputs.size()),
                            .dying_count = 0,
                            .first_result = register_count,
                            .result_count = static_cast<uint32_t>(node.result_count),
                            .donor = memory.donors[n] == memory.no_donor ? nowhere : register_of[memory.donors[n]],
                            .call = node.call,
                            .callee = node.callee.get()};
    attributes.insert(attributes.end(), node.attributes.begin(), node.attributes.end());
    if (node.callee) callees.push_back(node.callee);
    most_inputs = std::max(most_inputs, node.inputs.size());
    for (const ValueId input : node.inputs) operands.push_back(register_of[input]);
    const auto free_if_dying = [&](ValueId value) {
      if (memory.freed_after[value] != n) return;
      memory.freed_after[value] = memory.never;  // so that an input which is given twice is freed once
      operands.push_back(register_of[value]);
      ++instruction.dying_count;
    };
    std::ranges::for_each(node.inputs, free_if_dying);
    for (ValueId result = node.first_result; result < node.first_result + node.result_count; ++result) {
      register_of[result] = register_count++;
      free_if_dying(result);
    }
    instructions.push_back(instruction);
  }
  for (const ValueId output : graph.outputs) outputs.push_back(register_of[output]);
}

NodeList::Registers::Registers(const NodeList& nodes, PoolVector<Tensor> arguments)
    : nodes_(nodes), tensors_(std::move(arguments)), inputs_(nodes.most_inputs) {
  tensors_.resize(nodes.register_count);
  for (const Register parameter : nodes.unused_parameters) tensors_[parameter] = {};
}

op::Inputs NodeList::Registers::inputs_of(const Instruction& instruction) {
  const Tensor** next = inputs_.data();
  for (const Register operand : nodes_.inputs_of(instruction)) *next++ = &read(operand);
  return op::Inputs(std::span(inputs_.data(), instruction.input_count));
}

void NodeList::Registers::execute(const Instruction& instruction, bool may_donate) {
  const detail::Definition& definition = *instruction.definition;
  const op::Inputs inputs = inputs_of(instruction);
  Tensor* donor = may_donate && instruction.donor != nowhere ? &tensors_[instruction.donor] : nullptr;
  try {
    const ProfileSpan span(ProfileSpan::Part::forward, definition.name, instruction.call);
    if (definition.elementwise) {
      tensors_[instruction.first_result] = run_elementwise(definition, inputs, donor);
    } else {
      if (donor && is_sole_holder(*donor)) tensors_[instruction.first_result] = alias(*donor);
      topcell::run(nodes_.primitive_of(instruction), inputs, results_of(instruction));
    }
  } catch (const Error&) {
    // What a user's closure throws passes through as it is.
    rethrow_in_call(definition.has_effect ? nullptr : instruction.call);
  }
}

void NodeList::Registers::free_dying(const Instruction& instruction) {
  const Register* dying = nodes_.operands.data() + instruction.first_operand + instruction.input_count;
  for (uint32_t i = 0; i < instruction.dying_count; ++i) tensors_[dying[i]] = {};
}

PoolVector<Tensor> NodeList::Registers::outputs() const {
  PoolVector<Tensor> given;
  given.reserve(nodes_.outputs.size());
  for (const Register operand : nodes_.outputs) given.push_back(read(operand));
  return given;
}

void NodeList::run(Registers& registers, const std::function<void()>& after_effect) const {
  for (const Instruction& instruction : instructions) {
    registers.execute(instruction, true);
    if (instruction.definition->has_effect && after_effect) after_effect();
    registers.free_dying(instruction);
  }
}

size_t NodeList::bytes() const {
  return instructions.capacity() * sizeof(Instruction) + (attributes.capacity() + constants.capacity()) * 8 +
         (operands.capacity() + outputs.capacity() + unused_parameters.capacity()) * sizeof(Register);
}

[[gnu::noinline]] void rethrow_in_call(const char* call) {
  try {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    const op::Call* outer = op::Call::outermost();
    if (!call || (outer && outer->name() == call)) throw;
    throw Error(std::string(error.what()) + ", in " + call, error.kind());
  }
}

}  // namespace topcell
