#pragma once

#include <functional>

#include "runtime/graph/tracer.h"

namespace topcell {

/// May fill in a node's results, among all values, and return true; the node is then not executed.
using NodeHook = std::function<bool(const TypedNode& node, std::span<Tensor> values)>;

/// Executes one node, which reads and sets entries of `values`.
void execute(const TypedNode& node, std::span<Tensor> values);

/// Executes a graph's nodes as ordinary ops, which tapes and tracers see, and gives its outputs.
Tensors run_as_ops(const Graph& graph, std::span<const Tensor> arguments, const NodeHook& hook = {});

/// Adds a parameter of each of the graph's parameter types to a trace.
Tensors parameters_like(const Graph& graph, Tracer& tracer);

}  // namespace topcell
