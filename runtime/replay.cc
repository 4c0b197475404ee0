#include "runtime/replay.h"

#include <map>
#include <optional>

namespace topcell {

void execute(const Graph::Node& node, std::span<Tensor> values) {
  PoolVector<const Tensor*> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(&values[input]);
  std::optional<Pause> pause;
  if (node.paused) pause.emplace();
  const op::Call::Suspension suspension;
  const op::Call call(node.call ? node.call : node.definition->name, Location{});
  detail::execute(node.primitive(), op::Inputs(inputs), values.subspan(node.first_result, node.result_count));
}

Tensors replay(const Graph& graph, std::span<const Tensor> arguments, const ReplayHook& hook) {
  PoolVector<Tensor> values;
  values.reserve(graph.values.size());
  for (const Graph::Value& value : graph.values) values.push_back(value.constant);
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.parameters[i]] = arguments[i];
  for (const Graph::Node& node : graph.nodes) {
    if (!hook || !hook(node, values)) execute(node, values);
  }
  Tensors outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(values[output]);
  return outputs;
}

Tensors parameters_like(const Graph& graph, Tracer& tracer) {
  std::map<int64_t, op::Size> symbols;
  Tensors parameters;
  for (const ValueId parameter : graph.parameters) {
    op::TensorType type{graph.values[parameter].dtype, {}};
    for (const int64_t size : graph.shape_of(parameter)) {
      if (size < 0 && !symbols.contains(size)) symbols.emplace(size, tracer.emitter().leaf(std::ssize(symbols)));
      type.shape.push_back(size < 0 ? symbols.at(size) : size);
    }
    parameters.push_back(tracer.parameter({type}));
  }
  return parameters;
}

}  // namespace topcell
