#pragma once

#include <optional>

#include "grad/runner/plan.h"

namespace topcell {

/// For each parameter of a graph, whether its elements can decide a size or an offset. There is no answer for a graph
/// that can have no plan, since it has an effect or an op of the user's own.
std::optional<std::vector<bool>> parameters_that_decide_layouts(const Graph& graph);

/// Does what `nodes.run` would, and makes a plan from the sizes and strides that it sees. There is none if a size came
/// from data.
std::optional<Plan> run_and_plan(const NodeList& nodes, NodeList::Registers& registers);

}  // namespace topcell
