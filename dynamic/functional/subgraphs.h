#pragma once

// What loops and branches share. See Note [Control flow].

#include <topcell/op.h>

#include <deque>

#include "grad/runner/runner.h"
#include "runtime/graph/control_flow.h"
#include "runtime/modes/scopes.h"
#include "runtime/tensor/mapped.h"

namespace topcell {

/// Traces a function inside the open trace. Its first parameters have these types, and its others stand for `captured`,
/// to which it adds what it uses from outside.
Graph trace_subgraph(const ListFunction& function, std::span<const op::TensorType> types, Tensors& captured);

/// For each parameter, whether a gradient can flow to it from the outputs that are `reached`.
std::vector<bool> parameters_reached(const Graph& graph, const std::vector<bool>& reached);

/// A function that runs the graph as ops. It refers to the graph.
ListFunction as_ops(const Graph& graph);

/// Calls the function, and gives the gradients of the `wanted` inputs. There is a seed for each output, which is
/// undefined if the output is not reached. The gradients are recorded if anything around them is.
Tensors pull_back_through(const ListFunction& function, const Tensors& inputs, const std::vector<bool>& wanted,
                          const Tensors& seeds);

/// The floating inputs as new views, so that a tensor which is given twice, or also captured, is a variable of its own
/// in each position.
Tensors as_variables(const Tensors& inputs);

/// Gives the next of the gradients to each input from `first` on that is `wanted`, and leaves the others unreached.
void give_gradients(op::GradBuilder& g, int first, const std::vector<bool>& wanted, const Tensors& gradients);

/// The value of a condition.
bool is_true(const Tensor& predicate);
/// The same as a 0-d tensor, for a trace.
Tensor as_flag(const Tensor& predicate);

/// Calls one of the user's functions.
template <class Function, class... Arguments>
auto call_users(const Function& function, const Arguments&... arguments) {
  if (!function) op::fail("a function is empty");
  const op::Call::Suspension suspension;
  return function(arguments...);
}

/// A `ControlFlow` with a runner for each of its graphs.
struct RunnableFlow : ControlFlow {
  explicit RunnableFlow(ControlFlow flow);

  int64_t serial;  // no other one, living or dead, has this number
  std::deque<Runner> runners;
};

/// The attributes of a loop or a branch.
struct ControlFlowOp {
  int64_t serial = 0;
  int64_t address = 0;

  const RunnableFlow& flow() const;
  void attributes(op::Fields& f) { f("serial", serial); }
  /// What each kernel does first and last.
  static void begin_run(const Tensor& carrier);
  static void end_run(std::span<Tensor> results);
};

/// Adds the node to the open trace.
template <class Op>
Tensors call_flow(ControlFlow flow, const Tensors& inputs) {
  const auto runnable = std::make_shared<const RunnableFlow>(std::move(flow));
  const Op op{{runnable->serial, reinterpret_cast<intptr_t>(runnable.get())}};
  // The functions have captured the stand-ins, which must not be replaced again.
  const Unsubstituted already_resolved;
  return op::call(op, join(opaque(std::shared_ptr<const ControlFlow>(runnable)), inputs));
}

/// The tensors that ops read when they are given these.
Tensors all_resolved(const Tensors& tensors);

const detail::Definition& loop_definition();
const detail::Definition& branch_definition();

}  // namespace topcell
