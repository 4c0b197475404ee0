#pragma once

// Between the public `FuncGraph` and the `Graph` that the passes work on.

#include <functional>

#include "runtime/func_graph/body.h"
#include "runtime/graph/graph.h"

namespace topcell::ir {

/// A `Graph` with what its text calls things. Whatever has no name here is numbered.
struct NamedGraph {
  Graph graph;
  std::vector<std::string> value_names = {};
  std::vector<std::string> symbol_names = {};
};

/// Traces `function` on placeholders with the names and the types of the parameters of `signature`.
NamedGraph lower(const FuncGraph& signature, const std::function<Tensors(const Tensors&)>& function);
inline NamedGraph lower(const FuncGraph& graph) { return lower(graph, graph); }

/// Each node becomes a typed call of its primitive or, if it is fused, of a function of its own.
FuncGraph raise(const NamedGraph& lowered, std::string_view name);

}  // namespace topcell::ir
