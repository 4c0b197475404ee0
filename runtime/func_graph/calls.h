#pragma once

// Resolves what a call node names, and matches its arguments to the callee's parameters.

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/stored_names.h"
#include "runtime/func_graph/body.h"

namespace topcell::ir {

/// For each parameter of the callee, its argument if it has one.
using Binding = std::vector<std::optional<NodeId>>;

/// Fails if there is no such public op.
const OpEntry& op_named(std::string_view name);

Binding bind(const Node& call, const OpEntry& op);
/// Fails unless every parameter has an argument.
Binding bind(const Node& call, const FuncGraph& callee);

/// Whether it names `scan`, `while_loop` or `cond`, which take functions.
bool is_control_flow(std::string_view op);
/// Fails unless each parameter that takes a function has one, and no other has.
Binding bind_control_flow(const FuncGraph& graph, const Node& call);

struct PrimitiveCall {
  const detail::Definition* definition = nullptr;  // null for one that only the program which recorded it can run
  std::vector<uint64_t> attributes = {};
  std::vector<NodeId> inputs = {};
  int result_count = 0;
};

PrimitiveCall bind_primitive(const FuncGraph& graph, const Node& call);

/// Binds each call of this graph alone.
void verify_calls(const FuncGraph& graph);

}  // namespace topcell::ir
