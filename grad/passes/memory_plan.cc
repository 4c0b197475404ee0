#include "grad/passes/memory_plan.h"

namespace topcell::passes {

MemoryPlan::MemoryPlan(const Graph& graph)
    : freed_after(graph.values.size(), at_start), donors(graph.nodes.size(), no_donor) {
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
    for (const ValueId input : graph.nodes[n].inputs) {
      freed_after[input] = graph.values[input].constant.defined() ? never : n;
    }
    std::fill_n(freed_after.begin() + graph.nodes[n].first_result, graph.nodes[n].result_count, n);
  }
  for (const ValueId output : graph.outputs) freed_after[output] = never;

  // A parameter is the second choice, since its caller may still hold it.
  std::vector<bool> is_parameter(graph.values.size());
  for (const ValueId parameter : graph.parameters) is_parameter[parameter] = true;
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
    const TypedNode& node = graph.nodes[n];
    for (int32_t i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId input = node.inputs[i];
      const bool is_start = i == node.accumulator || (i == 0 && node.definition->may_overwrite);
      const bool overwritable =
          node.definition->elementwise || (is_start && std::ranges::count(node.inputs, input) == 1);
      if (overwritable && freed_after[input] == n && graph.same_type(input, node.first_result) &&
          (donors[n] == no_donor || is_parameter[donors[n]])) {
        donors[n] = input;
      }
    }
  }
}

}  // namespace topcell::passes
