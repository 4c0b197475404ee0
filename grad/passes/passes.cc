#include "grad/passes/passes.h"

namespace topcell::passes {

void optimise(Graph& graph) {
  for (const Pass& pass : pipeline) {
    pass.run(graph);
#ifndef NDEBUG
    graph.verify();
#endif
  }
}

std::vector<const TypedNode*> makers_in(const Graph& graph) {
  std::vector<const TypedNode*> makers(graph.values.size());
  for (const TypedNode& node : graph.nodes) std::fill_n(makers.begin() + node.first_result, node.result_count, &node);
  return makers;
}

}  // namespace topcell::passes
