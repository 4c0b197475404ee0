#include "grad/runner/planner.h"

#include <ranges>

#include "grad/runner/lowering.h"
#include "runtime/dispatch/op_table.h"

namespace topcell {
namespace {

/// Whether the op's rule leaves a size of its results to the kernel, as that of `nonzero` does.
bool takes_sizes_from_data(detail::Primitive op, op::Inputs inputs, size_t result_count) {
  if (!op.definition->produce) return false;
  PoolVector<op::TensorType> types(result_count);
  op.definition->infer(op.attributes, op::ShapedList(inputs), types);
  for (const op::TensorType& type : types) {
    for (int dim = 0; dim < type.shape.rank(); ++dim) {
      if (type.shape[dim].raw() < 0) return true;
    }
  }
  return false;
}

class Planner {
 public:
  Planner(const NodeList& nodes, NodeList::Registers& registers)
      : nodes_(nodes), registers_(registers), lowering_(draft_, Plan::arena_base(nodes)) {
    for (NodeList::Register parameter = 0; parameter < nodes.parameter_count; ++parameter) {
      const Tensor& argument = registers[parameter];
      draft_.values[parameter].is_worth_releasing = argument.defined() && is_large(*argument.body().owner);
    }
  }

  std::optional<Plan> run() {
    for (uint32_t number = 0; number < nodes_.instructions.size(); ++number) {
      const NodeList::Instruction& instruction = nodes_.instructions[number];
      // A node that may be lowered must leave its inputs to be looked at.
      const bool donates = instruction.donor != NodeList::nowhere && is_large(registers_[instruction.donor].body());
      registers_.execute(instruction, donates);
      if (donates || !lower(instruction)) draft_.plan.calls.emplace_back(Plan::NodeCall{number, false});
      registers_.free_dying(instruction);
    }
    if (has_sizes_from_data_) return std::nullopt;
    return std::move(draft_).finish(nodes_);
  }

 private:
  static bool is_large(const Body& body) { return body.numel > Lowering::most_elements; }

  /// Gives false if the draft needs the node itself, as it may for a view.
  bool lower(const NodeList::Instruction& instruction) {
    input_values_.clear();
    result_values_.clear();
    for (const NodeList::Register input : nodes_.inputs_of(instruction)) {
      input_values_.push_back(Plan::base_of(nodes_, input));
    }
    for (uint32_t k = 0; k < instruction.result_count; ++k) result_values_.push_back(instruction.first_result + k);
    const Lowering::Operands node{registers_.inputs_of(instruction), input_values_, registers_.results_of(instruction),
                                  result_values_};
    if (instruction.callee) return lowering_.lower_fused(*instruction.callee, node);

    const detail::Primitive op = nodes_.primitive_of(instruction);
    has_sizes_from_data_ |= takes_sizes_from_data(op, node.inputs, instruction.result_count);
    if (lowering_.lower_views(*op.definition, node)) return false;
    return lowering_.lower(op, instruction.call, node);
  }

  const NodeList& nodes_;
  NodeList::Registers& registers_;
  Draft draft_;
  Lowering lowering_;
  PoolVector<int32_t> input_values_;
  PoolVector<int32_t> result_values_;
  bool has_sizes_from_data_ = false;
};

}  // namespace

std::optional<std::vector<bool>> parameters_that_decide_layouts(const Graph& graph) {
  std::vector<bool> decides(graph.values.size());
  for (const TypedNode& node : std::views::reverse(graph.nodes)) {
    const detail::Definition& definition = *node.definition;
    if (definition.has_effect || (!node.callee && !is_built_in(definition))) return std::nullopt;
    bool result_decides = false;
    for (int32_t k = 0; k < node.result_count; ++k) result_decides |= decides[node.first_result + k];
    if (node.callee) {
      // A fused node reads as sizes only the shapes to which its sums go. Its parameters are its body's first values.
      for (const TypedNode& member : node.callee->nodes) {
        if (!member.definition->elementwise && member.inputs.size() > 1) decides[node.inputs[member.inputs[1]]] = true;
      }
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_read_as_sizes = definition.signature.of(i) == op::Dependence::value;
      // A value rule says what the elements of a result come from. For `shape_of` that is only the input's shape.
      const bool gives_elements = !definition.values || definition.value_signature.of(i) == op::Dependence::value;
      if (is_read_as_sizes || (result_decides && gives_elements)) decides[node.inputs[i]] = true;
    }
  }
  std::vector<bool> by_parameter;
  by_parameter.reserve(graph.parameters.size());
  for (const ValueId parameter : graph.parameters) by_parameter.push_back(decides[parameter]);
  return by_parameter;
}

std::optional<Plan> run_and_plan(const NodeList& nodes, NodeList::Registers& registers) {
  return Planner(nodes, registers).run();
}

}  // namespace topcell
