#include "dynamic/cell/cell_state.h"
#include "runtime/func_graph/lowering.h"

namespace topcell {
namespace {

std::string slot_name(const NodeInfo& slot) {
  constexpr const char* kinds[] = {"argument", "parameter", "constant", "v"};
  return kinds[static_cast<int>(slot.kind)] + op::to_text(slot.slot);
}

std::vector<uint64_t> words_of(const Branch* path) {
  std::vector<uint64_t> words;
  for (; path; path = path->parent) words.insert(words.end(), path->words.rbegin(), path->words.rend());
  std::ranges::reverse(words);
  return words;
}

/// A graph with one value for each slot, and no nodes yet. The values that no op of the path makes are its parameters.
ir::NamedGraph values_of(const TopCell& top) {
  ir::NamedGraph forward;
  Graph& graph = forward.graph;
  SymbolNumbering symbols;
  const op::Size* next = top.shape.sizes().data();
  for (const NodeInfo& slot : top.slots) {
    SymbolicShape& shape = graph.shapes.emplace_back();
    for (int dim = 0; dim < slot.rank; ++dim) shape.push_back(symbols.number(top.shape.emitter().find(*next++)));
    graph.values.push_back({slot.dtype, slot.slot});
    forward.value_names.push_back(slot_name(slot));
    if (slot.kind != NodeInfo::Kind::result) graph.parameters.push_back(slot.slot);
  }
  return forward;
}

/// See Note [A path]: a node's results take the slots that follow all those seen before.
void add_nodes(Graph& graph, std::span<const uint64_t> words) {
  for (ValueId next = 0; !words.empty();) {
    const DynamicDetectNodeInfo info(words.data());
    const auto [definition, attributes] = info.primitive();
    TypedNode node{definition, {attributes, attributes + definition->attribute_words}, {}, 0, info.result_count()};
    for (int i = 0; i < info.input_count(); ++i) {
      const ValueId input = info.input(i).slot;
      node.inputs.push_back(input);
      next = std::max(next, input + 1);
    }
    node.first_result = next;
    next += node.result_count;
    words = words.subspan(DynamicDetectNodeInfo::header_words + node.attributes.size() + node.inputs.size());
    if (node.result_count != 0) graph.nodes.push_back(std::move(node));
  }
}

ir::NamedGraph named(const GradientGraph& gradient, const TopCell& top) {
  ir::NamedGraph lowered{gradient.graph(), std::vector<std::string>(gradient.graph().values.size())};
  for (size_t i = 0; i < gradient.sources().size(); ++i) {
    using enum GradientGraph::Source::Kind;
    const auto [kind, index] = gradient.sources()[i];
    std::string& name = lowered.value_names[lowered.graph.parameters[i]];
    name = kind == seed ? "seed" + op::to_text(index) : slot_name(top.slots[index]);
    if (kind == shape) name += ".shape";
  }
  return lowered;
}

}  // namespace

std::vector<CellGraphs> graphs_of(const Cell& cell, CellGraphsOptions options) {
  std::vector<CellGraphs> graphs;
  cell.body()->visit_top_cells([&](const TopCell& top) {
    ir::NamedGraph forward = values_of(top);
    add_nodes(forward.graph, words_of(top.path));
    for (const auto& [request, gradient] : top.graphs) {
      if (!gradient) continue;
      forward.graph.outputs.clear();
      for (const Request::Output& output : request.outputs) forward.graph.outputs.push_back(output.slot);
      const bool optimises = options.optimize && !gradient->is_optimised();
      graphs.push_back({ir::raise(forward, "forward"),
                        ir::raise(optimises ? named(gradient->optimised(), top) : named(*gradient, top), "gradient")});
    }
  });
  return graphs;
}

}  // namespace topcell
