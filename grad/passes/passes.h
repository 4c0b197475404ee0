#pragma once

// No pass changes a bit of a result, and none drops, merges or reorders a node that has an effect.

#include "runtime/graph/graph.h"

namespace topcell::passes {

/// Computes the small results that are the same at every run, and merges equal constants.
void fold_constants(Graph& graph);
/// Moves elementwise ops that lie between two permutations before the first.
void keep_layouts(Graph& graph);
/// Rewrites that are exact for every value: views that change nothing, `x * 1`, `-(-x)`, broadcasts that ops do anyway.
void simplify_algebra(Graph& graph);
void merge_common_subexpressions(Graph& graph);
/// Moves transposes and accumulation into products.
void fold_into_products(Graph& graph);
void remove_dead_code(Graph& graph);
/// Makes one node of the elementwise ops on one shape, and of the sums that end them.
void fuse_elementwise(Graph& graph);

struct Pass {
  std::string_view name;
  void (*run)(Graph&);
};

inline constexpr Pass pipeline[] = {
    {"constants", fold_constants},   {"layouts", keep_layouts},
    {"algebra", simplify_algebra},   {"common_subexpressions", merge_common_subexpressions},
    {"dead_code", remove_dead_code}, {"products", fold_into_products},
    {"dead_code", remove_dead_code}, {"fusion", fuse_elementwise},
};

/// Runs the pipeline; in a debug build, verifies the graph after each pass.
void optimise(Graph& graph);

/// Visits the nodes in order, each with its inputs up to date. `visit` may change the node, or give the values that
/// take the place of its results, which drops it.
template <class Visit>
void rewrite(Graph& graph, const Visit& visit) {
  std::vector<ValueId> current(graph.values.size());
  for (size_t value = 0; value < current.size(); ++value) current[value] = static_cast<ValueId>(value);
  for (TypedNode& node : graph.nodes) {
    for (ValueId& input : node.inputs) input = current[input];
    const ValueId first = visit(node);
    if (first == node.first_result) continue;
    for (int32_t k = 0; k < node.result_count; ++k) current[node.first_result + k] = first + k;
    node.definition = nullptr;
  }
  std::erase_if(graph.nodes, [](const TypedNode& node) { return !node.definition; });
  for (ValueId& output : graph.outputs) output = current[output];
}

/// For each value, the node that makes it, or null.
std::vector<const TypedNode*> makers_in(const Graph& graph);

}  // namespace topcell::passes
