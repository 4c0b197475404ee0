// An elementwise op on a permuted tensor transposes it, since its result is contiguous. If that result is only permuted
// again, the op may as well run on the elements as they lie, and the two permutations meet.

#include <map>
#include <ranges>

#include "grad/passes/passes.h"
#include "runtime/dispatch/op_table.h"

namespace topcell::passes {
namespace {

/// For each value, a permutation that it could be the result of, or null. An elementwise op has one if its inputs all
/// have the same, but for those that are 0-d.
std::vector<const TypedNode*> possible_permutations(const Graph& graph, const detail::Definition* permute) {
  std::vector<const TypedNode*> permutations(graph.values.size());
  for (const TypedNode& node : graph.nodes) {
    if (node.definition == permute) permutations[node.first_result] = &node;
    if (!node.definition->elementwise) continue;
    const TypedNode* common = nullptr;
    const auto agrees = [&](ValueId input) {
      if (graph.shape_of(input).empty()) return true;
      const TypedNode* own = permutations[input];
      if (!common) common = own;
      return own && own->attributes == common->attributes &&
             graph.values[input].shape == graph.values[node.first_result].shape;
    };
    if (std::ranges::all_of(node.inputs, agrees)) permutations[node.first_result] = common;
  }
  return permutations;
}

}  // namespace

void keep_layouts(Graph& graph) {
  const detail::Definition* permute = find_primitive("permute");
  // A write would tell a view from a copy.
  if (graph.has_effects() || std::ranges::count(graph.nodes, permute, &TypedNode::definition) < 2) return;
  std::vector<const TypedNode*> permutations = possible_permutations(graph, permute);

  // A result stays as it is if anything needs it in that order.
  std::vector<bool> is_needed(graph.values.size());
  for (const ValueId output : graph.outputs) is_needed[output] = true;
  const auto moves = [&](const TypedNode& node) {
    return node.definition->elementwise && permutations[node.first_result] && !is_needed[node.first_result];
  };
  for (const TypedNode& node : std::views::reverse(graph.nodes)) {
    if (node.definition == permute || moves(node)) continue;
    for (const ValueId input : node.inputs) is_needed[input] = true;
  }

  // For a value that is the result of a permutation, what was permuted.
  std::map<ValueId, ValueId> sources;
  std::vector<TypedNode> nodes;
  for (TypedNode node : graph.nodes) {
    const auto has_source = [&](ValueId input) { return sources.contains(input) || graph.shape_of(input).empty(); };
    if (moves(node) && std::ranges::all_of(node.inputs, has_source)) {
      TypedNode view = *permutations[node.first_result];
      for (ValueId& input : node.inputs) input = graph.shape_of(input).empty() ? input : sources.at(input);
      const auto unpermuted = static_cast<ValueId>(graph.values.size());
      graph.values.push_back({graph.values[node.first_result].dtype, graph.values[view.inputs[0]].shape});
      view.inputs = {unpermuted};
      view.first_result = std::exchange(node.first_result, unpermuted);
      nodes.push_back(std::exchange(node, std::move(view)));
    }
    if (node.definition == permute) sources[node.first_result] = node.inputs[0];
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace topcell::passes
