#include "runtime/graph/run_as_ops.h"

#include <optional>

namespace topcell {

void execute(const TypedNode& node, std::span<Tensor> values) {
  PoolVector<const Tensor*> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(&values[input]);
  std::optional<Pause> pause;
  if (node.paused) pause.emplace();
  const op::Call::Suspension suspension;
  const op::Call call(node.call ? node.call : node.definition->name, Location{});
  detail::execute(node.primitive(), op::Inputs(inputs), values.subspan(node.first_result, node.result_count));
}

Tensors run_as_ops(const Graph& graph, std::span<const Tensor> arguments, const NodeHook& hook) {
  PoolVector<Tensor> values;
  values.reserve(graph.values.size());
  for (const Graph::Value& value : graph.values) values.push_back(value.constant);
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.parameters[i]] = arguments[i];
  for (const TypedNode& node : graph.nodes) {
    if (!hook || !hook(node, values)) execute(node, values);
  }
  Tensors outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(values[output]);
  return outputs;
}

Tensors parameters_like(const Graph& graph, Tracer& tracer) {
  op::SizeVector symbols;
  Tensors parameters;
  for (const ValueId parameter : graph.parameters) {
    op::TensorType type{graph.values[parameter].dtype, {}};
    for (const SizeOrSymbol dim : graph.shape_of(parameter)) {
      const bool is_new_symbol = dim.is_symbol() && dim.symbol() == std::ssize(symbols);
      if (is_new_symbol) symbols.push_back(tracer.emitter().leaf(dim.symbol()));
      type.shape.push_back(dim.is_symbol() ? symbols[dim.symbol()] : dim.size());
    }
    parameters.push_back(tracer.parameter({type}));
  }
  return parameters;
}

}  // namespace topcell
