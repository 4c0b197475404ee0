#pragma once

// Note [Control flow]
// Under a tracer, a loop or a branch traces its functions into graphs of their own, and becomes one node. Whatever
// those functions use from outside is an input of that node. Its gradient rule is again a `scan` or a `cond`, whose
// function differentiates the graph, so it can be differentiated in turn.
//
// `dynamic/functional/` defines all that is declared here.

#include <topcell/control_flow.h>

#include "runtime/graph/graph.h"

namespace topcell {

/// What the first input of such a node carries.
///
/// A loop's other inputs are the carry, the sequences and what its body captures, as the body's parameters are. Its
/// results are the carry and the stacked outputs. A branch takes the predicate and then what its functions capture.
struct ControlFlow {
  enum class Kind : uint8_t { scan, reverse_scan, while_loop, cond };

  Kind kind;
  /// A loop's body. Or a branch's two functions, of which the first may take fewer parameters than there are inputs.
  std::vector<Graph> graphs;
  /// The carry of a `while_loop` starts with its condition.
  size_t carry_count = 0;
  size_t sequence_count = 0;
  /// Whether the last outputs are the carry that each turn started from, which the gradient needs.
  bool has_history = false;
};

/// Null unless the node is a loop or a branch whose graphs are at hand.
const ControlFlow* control_flow_of(const Graph& graph, const TypedNode& node);

/// `while_loop` with a body that may give outputs, as one in graph text may.
Scanned while_loop_with_outputs(const std::function<Tensor(const Tensors&)>& condition, const ScanFunction& body,
                                const Tensors& init);

/// `count` tensors from `first` on, or all that follow.
inline Tensors part_of(const Tensors& list, size_t first, size_t count = std::dynamic_extent) {
  return std::span(list.begin(), list.size()).subspan(first, count);
}

}  // namespace topcell
