#pragma once

// A graph file may call any primitive on any tensors. Those of a real call, with one thing changed, pass most checks.

#include "runtime/graph/tracer.h"
#include "runtime/shapes/attributes.h"
#include "tests/fuzz/ops/tensors.h"

namespace topcell::fuzz {

inline void spoil_attribute(Dice& dice, TypedNode& node) {
  std::vector<Attribute> attributes = attributes_of(node.primitive());
  if (attributes.empty()) return;
  Attribute& attribute = attributes[dice.below(attributes.size())];
  const int64_t number = dice.one_in(4) ? dice.one_of({INT32_MAX, INT32_MIN, 31, 32, 1 << 30}) : dice.below(11) - 2;
  if (auto* one = std::get_if<Scalar>(&attribute.value)) {
    *one = one->dtype() == boolean ? Scalar(!one->as<bool>()) : Scalar(number);
  } else if (auto* list = std::get_if<Ints>(&attribute.value)) {
    list->empty() || dice.one_in(4) ? list->push_back(number) : void((*list)[dice.below(list->size())] = number);
  } else {
    attribute.value = dice.dtype();
  }
  set_attribute(*node.definition, node.attributes, attribute);
}

/// With another dtype, rank or size, or other elements.
inline Tensor spoiled(Dice& dice, const Tensor& tensor) {
  std::vector<int64_t> numbers;
  const bool holds_sizes = tensor.dtype() == int64 && tensor.rank() == 1 && tensor.numel() < 32 && !dice.one_in(4);
  for (const int64_t number : holds_sizes ? Ints(tensor.to_vector<int64_t>()) : tensor.shape()) {
    const int change = dice.below(12);
    if (change != 0) numbers.push_back(change > 3 ? number : dice.one_in(4) ? dice.huge() : dice.integer(-1, 5));
  }
  if (dice.one_in(8)) numbers.push_back(dice.below(3));
  return holds_sizes ? topcell::tensor(numbers)
                     : draw_tensor(dice, numbers, dice.one_in(3) ? dice.dtype() : tensor.dtype());
}

/// Runs the nodes as the text form would, of which one is spoiled. It stops at a vast tensor.
inline void run_spoiled(Dice dice, Graph graph, const Tensors& arguments) {
  std::vector<Tensor> values;
  values.reserve(graph.values.size());
  for (const Graph::Value& value : graph.values) values.push_back(value.constant);
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.parameters[i]] = arguments[i];
  const TypedNode* victim = graph.nodes.empty() ? nullptr : &graph.nodes[dice.below(graph.nodes.size())];
  for (TypedNode& node : graph.nodes) {
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) inputs.push_back(values[input]);
    if (&node == victim && !node.definition->has_effect) {
      if (inputs.empty() || dice.one_in(3)) {
        spoil_attribute(dice, node);
      } else if (Tensor& input = inputs[dice.below(inputs.size())]; !dice.one_in(8)) {
        input = spoiled(dice, input);
      } else {
        dice.one_in(2) ? inputs.push_back(input) : inputs.pop_back();
      }
    }
    const int count = node.definition->result_count(node.attributes.data());
    if (count < 0 || count > most_stored || std::ranges::any_of(inputs, is_vast)) return;
    std::vector<const Tensor*> pointers(inputs.size());
    std::ranges::transform(inputs, pointers.begin(), [](const Tensor& input) { return &input; });
    std::vector<Tensor> results(count);
    detail::execute(node.primitive(), op::Inputs(pointers), results);
    std::copy_n(results.begin(), std::min(count, node.result_count), values.begin() + node.first_result);
  }
}

}  // namespace topcell::fuzz
