#pragma once

#include <map>

#include "runtime/func_graph/calls.h"

namespace topcell::ir {

/// One run of a graph, on real tensors or, under a tracer, on placeholders.
class Evaluation {
 public:
  /// With `infers`, every node's value is kept, and a size that depends on elements is taken to be as declared.
  explicit Evaluation(FuncGraph graph, bool infers = false, int depth = 0);

  Tensors run(const Tensors& arguments);

  const Argument& value(NodeId id) const { return values_[index_of(id)]; }
  /// What each symbol in the nodes' types turned out to be.
  const std::map<std::string, op::Size>& symbols() const { return symbols_; }

 private:
  Tensors run_on(std::vector<Argument> arguments);
  Argument evaluate(NodeId id) const;
  Tensors call(const Node& node) const;
  Tensors call_primitive(const Node& node) const;
  Tensors call_control_flow(const Node& node) const;
  /// Calls the function that a node is.
  Tensors apply(std::optional<NodeId> function, const Tensors& arguments) const;
  std::vector<Argument> values_for(const Binding& binding) const;
  void check_type(const Spec& type, const Argument& value);

  FuncGraph graph_;
  bool infers_;
  int depth_;
  std::vector<Argument> values_;
  std::map<std::string, op::Size> symbols_;
};

/// The type of a real tensor, or of a placeholder in this thread's trace.
op::TensorType type_of(const Tensor& tensor);

}  // namespace topcell::ir
