#include "grad/passes/passes.h"

namespace topcell::passes {

void remove_dead_code(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const ValueId output : graph.outputs) live[output] = true;
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    TypedNode& node = graph.nodes[n];
    bool needed = node.definition->has_effect;
    for (int32_t k = 0; k < node.result_count; ++k) needed |= live[node.first_result + k];
    if (!needed) node.definition = nullptr;
    for (const ValueId input : node.inputs) live[input] = live[input] || needed;
  }
  std::erase_if(graph.nodes, [](const TypedNode& node) { return !node.definition; });
  for (size_t value = 0; value < live.size(); ++value) {
    if (!live[value]) graph.values[value].constant = {};
  }
}

}  // namespace topcell::passes
