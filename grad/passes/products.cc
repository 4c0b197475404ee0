#include "grad/passes/passes.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/shapes/attributes.h"

namespace topcell::passes {
namespace {

bool swaps_last_two(const Graph& graph, const TypedNode& permute) {
  Ints order = std::get<Ints>(attribute_of(permute.primitive(), "order"));
  const size_t rank = graph.shape_of(permute.first_result).size();
  std::swap(order[rank - 2], order[rank - 1]);
  return std::ranges::is_sorted(order);
}

void flip(TypedNode& node, std::string_view flag) {
  const bool before = std::get<Scalar>(attribute_of(node.primitive(), flag)).as<bool>();
  set_attribute(*node.definition, node.attributes, {flag, Scalar(!before)});
}

void fold_transposes(Graph& graph, const detail::Definition* matmul) {
  const detail::Definition* permute = find_primitive("permute");
  const std::vector<const TypedNode*> makers = makers_in(graph);
  for (TypedNode& node : graph.nodes) {
    if (node.definition != matmul) continue;
    // A batch against one matrix is run as one tall product unless it is transposed, which could change a sum's order.
    const bool batch_is_rows = graph.shape_of(node.inputs[0]).size() > 2 && graph.shape_of(node.inputs[1]).size() == 2;
    for (int i = batch_is_rows ? 1 : 0; i < 2; ++i) {
      const TypedNode* maker = makers[node.inputs[i]];
      if (!maker || maker->definition != permute || !swaps_last_two(graph, *maker)) continue;
      node.inputs[i] = maker->inputs[0];
      flip(node, i == 0 ? "transpose_a" : "transpose_b");
    }
  }
}

/// `total + matmul(a, b)` becomes one product that is added, when it is finished, into `total`.
void fold_accumulation(Graph& graph, const detail::Definition* matmul) {
  const detail::Definition* add = find_primitive("add");
  const std::vector<const TypedNode*> makers = makers_in(graph);
  const std::vector<int32_t> uses = graph.use_counts();
  const TypedNode* last_effect = nullptr;
  for (TypedNode& node : graph.nodes) {
    if (node.definition->has_effect) last_effect = &node;
    for (int i = 1; i >= 0 && node.definition == add; --i) {
      const TypedNode* product = makers[node.inputs[i]];
      const ValueId total = node.inputs[1 - i];
      if (!product || product->definition != matmul || product->inputs.size() != 2 || uses[node.inputs[i]] != 1 ||
          !graph.same_type(total, node.inputs[i]) || (last_effect && product < last_effect)) {
        continue;
      }
      node = {matmul, product->attributes, {product->inputs[0], product->inputs[1], total}, node.first_result, 1};
      node.accumulator = 2;
      flip(node, "accumulate");
    }
  }
}

}  // namespace

void fold_into_products(Graph& graph) {
  const detail::Definition* matmul = find_primitive("matmul");
  fold_transposes(graph, matmul);
  fold_accumulation(graph, matmul);
}

}  // namespace topcell::passes
