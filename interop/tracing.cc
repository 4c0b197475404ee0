#include <topcell/detail/tracing.h>

#include "grad/passes/passes.h"
#include "runtime/func_graph/evaluation.h"
#include "runtime/func_graph/lowering.h"
#include "runtime/graph/tracer.h"

namespace topcell::detail {
namespace {

/// Gives each result its name, through a view where it is a constant or has another.
void name_results(FuncGraph& graph, std::span<const std::string> names) {
  std::vector<FuncGraph::Argument> results{graph.output()};
  if (names.size() != 1) results = graph.node(graph.output()).arguments;
  std::map<std::string, NodeId> named;
  std::vector<NodeId> items;
  for (size_t i = 0; i < names.size(); ++i) {
    const bool has_name = graph.node(results[i].node).name == names[i];
    if (!named.contains(names[i])) {
      named[names[i]] = has_name ? results[i].node : graph.call("contiguous", {results[i]}, names[i]);
    }
    items.push_back(named[names[i]]);
  }
  graph.set_output(items.size() == 1 ? items[0] : graph.tuple(items));
}

}  // namespace

bool is_tracing() { return thread_state.tracer != nullptr; }

op::Size size_at(const Tensor& tensor, int dim) {
  return is_placeholder(tensor) ? ir::type_of(tensor).shape[dim] : tensor.size(dim);
}

op::SizeVector sizes_in(const Tensor& list) {
  if (is_placeholder(list)) {
    const Inferred* known = tracer_of(list).find(list);
    return known && known->values ? *known->values : op::SizeVector();
  }
  const std::vector<int64_t> numbers = list.to_vector<int64_t>();
  return {numbers.begin(), numbers.end()};
}

void require_function(const char* deed) {
  if (thread_state.tracer) thread_state.tracer->require_function(deed);
}

FuncGraph trace(const FuncGraph& signature,
                const std::function<NamedTensors(const Tensors&, NamedTensors&)>& function) {
  // The other values are outputs too at first, which tells what each is in the graph.
  std::vector<std::string> names;
  size_t result_count = 0;
  ir::NamedGraph lowered = ir::lower(signature, [&](const Tensors& parameters) {
    NamedTensors others;
    NamedTensors all = function(parameters, others);
    result_count = all.size();
    all.insert(all.end(), others.begin(), others.end());
    Tensors values;
    for (const auto& [name, value] : all) {
      names.push_back(name);
      values.push_back(value);
    }
    return values;
  });
  lowered.value_names.resize(lowered.graph.values.size());
  for (size_t i = 0; i < names.size(); ++i) {
    std::string& name = lowered.value_names[lowered.graph.outputs[i]];
    if (name.empty()) name = names[i];
  }
  lowered.graph.outputs.resize(result_count);
  passes::remove_dead_code(lowered.graph);
  FuncGraph graph = ir::raise(lowered, signature.name());
  name_results(graph, std::span(names).first(result_count));
  return graph;
}

}  // namespace topcell::detail
