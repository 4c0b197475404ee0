#include "runtime/graph/graph.h"

#include <set>

#include "runtime/shapes/operation_builder.h"
#include "runtime/tensor/pool.h"

namespace topcell {
namespace {

template <class Vector>
size_t pooled_bytes(const Vector& items) {
  return items.empty() ? 0 : pool::class_bytes(pool::class_of(items.size() * sizeof(items[0])));
}

/// Runs a node's rule with every symbol unknown, so it finds what is wrong for all sizes.
void verify_types(const Graph& graph, const TypedNode& node) {
  SizeEmitter emitter;
  const auto inferred = [&](ValueId value) {
    if (graph.values[value].constant.defined()) return Inferred::of(graph.values[value].constant);
    Inferred known{{graph.values[value].dtype, {}}};
    for (const SizeOrSymbol dim : graph.shape_of(value)) {
      known.type.shape.push_back(dim.is_symbol() ? emitter.leaf(0) : dim.size());
    }
    return known;
  };
  std::vector<Inferred> inputs;
  std::vector<Inferred*> pointers;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(inferred(input));
  pointers.reserve(inputs.size());
  for (Inferred& input : inputs) pointers.push_back(&input);
  std::vector<Inferred> results(node.result_count);
  OperationBuilder(emitter).build(node.primitive(), pointers, results);
  for (int32_t k = 0; k < node.result_count; ++k) {
    const op::TensorType stated = inferred(node.first_result + k).type;
    op::require_same(results[k].type.dtype, stated.dtype, "a result and its rule");
    op::require_same(results[k].type.shape, stated.shape, "the shapes of a result and its rule");
  }
}

}  // namespace

bool Graph::has_effects() const {
  return std::ranges::any_of(nodes, [](const TypedNode& node) { return node.definition->has_effect; });
}

bool Graph::shares_a_constant() const {
  return std::ranges::any_of(values, [](const Value& value) {
    if (!value.constant.defined() || value.constant.numel() == 0) return false;
    return value.constant.body().references != 1 || value.constant.body().owner->references != 1;
  });
}

std::vector<int32_t> Graph::use_counts() const {
  std::vector<int32_t> counts(values.size());
  for (const TypedNode& node : nodes) {
    for (const ValueId input : node.inputs) ++counts[input];
  }
  for (const ValueId output : outputs) ++counts[output];
  return counts;
}

size_t Graph::bytes() const {
  size_t total = values.capacity() * sizeof(Value) + nodes.capacity() * sizeof(TypedNode) +
                 (parameters.capacity() + outputs.capacity()) * sizeof(ValueId);
  for (const SymbolicShape& shape : shapes) total += sizeof(SymbolicShape) + pooled_bytes(shape);
  for (const Value& value : values) total += value.constant.defined() ? value.constant.body().owner->block_bytes : 0;
  std::set<const Graph*> callees;  // several nodes may share one
  for (const TypedNode& node : nodes) {
    total += pooled_bytes(node.attributes) + pooled_bytes(node.inputs);
    if (node.callee && callees.insert(node.callee.get()).second) total += node.callee->bytes();
  }
  return total;
}

void Graph::verify() const {
  std::vector<bool> defined(values.size());
  const auto define = [&](ValueId value) {
    if (defined.at(value)) op::fail("value {} of a graph is defined twice", value);
    defined[value] = true;
  };
  const auto use = [&](ValueId value) {
    if (!defined.at(value)) op::fail("value {} of a graph is used before it is defined", value);
  };
  for (ValueId value = 0; value < std::ssize(values); ++value) defined[value] = values[value].constant.defined();
  std::ranges::for_each(parameters, define);
  for (const TypedNode& node : nodes) {
    std::ranges::for_each(node.inputs, use);
    for (int32_t k = 0; k < node.result_count; ++k) define(node.first_result + k);
    if (node.callee) {
      node.callee->verify();
    } else {
      verify_types(*this, node);
    }
  }
  std::ranges::for_each(outputs, use);
}

}  // namespace topcell
