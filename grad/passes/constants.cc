#include <map>

#include "grad/passes/passes.h"
#include "runtime/dispatch/executor.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/modes/observer.h"

namespace topcell::passes {
namespace {

// A larger result is computed at each run instead of being held by the graph.
constexpr int64_t largest_folded = 64;

bool is_small(const SymbolicShape& shape) {
  int64_t numel = 1;
  for (const SizeOrSymbol dim : shape) {
    if (dim.is_symbol() || dim.size() > largest_folded) return false;
    numel *= dim.size();
  }
  return numel <= largest_folded;
}

void fold(Graph& graph, TypedNode& node) {
  PoolVector<const Tensor*> inputs;
  for (const ValueId input : node.inputs) {
    if (!graph.values[input].constant.defined()) return;
    inputs.push_back(&graph.values[input].constant);
  }
  for (int32_t k = 0; k < node.result_count; ++k) {
    if (!is_small(graph.shape_of(node.first_result + k))) return;
  }
  PoolVector<Tensor> results(node.result_count);
  run(node.primitive(), op::Inputs(inputs), results);
  for (int32_t k = 0; k < node.result_count; ++k) graph.values[node.first_result + k].constant = results[k];
  node.definition = nullptr;
}

}  // namespace

void fold_constants(Graph& graph) {
  const Untraced untraced;
  for (TypedNode& node : graph.nodes) {
    if (!node.definition->has_effect && is_built_in(*node.definition)) fold(graph, node);
  }
  std::erase_if(graph.nodes, [](const TypedNode& node) { return !node.definition; });

  // Equal means the same bytes: 0 is not -0. An empty tensor may carry a closure.
  std::map<std::tuple<DType, int32_t, std::string>, ValueId> first_of;
  std::vector<ValueId> merged(graph.values.size());
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    const auto& [dtype, shape, constant] = graph.values[value];
    merged[value] = value;
    if (!constant.defined() || constant.numel() == 0 || constant.numel() > largest_folded) continue;
    const Tensor elements = dense(constant);
    std::string bytes(static_cast<const char*>(elements.body().data), constant.numel() * item_size(dtype));
    merged[value] = first_of.try_emplace({dtype, shape, std::move(bytes)}, value).first->second;
  }
  for (TypedNode& node : graph.nodes) {
    for (ValueId& input : node.inputs) input = merged[input];
  }
}

}  // namespace topcell::passes
