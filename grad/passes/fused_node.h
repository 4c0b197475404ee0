#pragma once

#include "runtime/graph/graph.h"

namespace topcell::passes {

/// A node that runs `body`: elementwise nodes whose results have one shape, and sums of those results.
/// It still needs its inputs and results, which are the body's parameters and outputs.
TypedNode fused_node(Graph body);

/// Whether the node is a sum that may end such a body.
bool is_fusable_sum(const Graph& graph, const TypedNode& node);

}  // namespace topcell::passes
