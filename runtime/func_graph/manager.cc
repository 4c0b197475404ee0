#include "runtime/func_graph/body.h"

namespace topcell {

using ir::index_of;

std::vector<FuncGraph> ir::reached_from(const std::vector<FuncGraph>& graphs) {
  std::vector<FuncGraph> reached;
  std::set<const detail::FuncGraphBody*> seen;
  std::set<const detail::FuncGraphBody*> called;
  const auto reach = [&](const FuncGraph& graph) {
    if (seen.insert(&graph.body()).second) reached.push_back(graph);
  };
  std::ranges::for_each(graphs, reach);
  for (size_t next = 0; next < reached.size();) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `reached` grows meanwhile.
    const FuncGraph graph = reached[next++];
    for (const NodeId id : graph.nodes()) {
      const std::optional<FuncGraph>& callee = graph.node(id).callee;
      if (callee && called.insert(&callee->body()).second) reach(*callee);
    }
  }
  std::ranges::stable_partition(reached, [&](const FuncGraph& graph) { return !called.contains(&graph.body()); });
  return reached;
}

std::vector<FuncGraph> GraphManager::sub_graphs() const {
  std::vector<FuncGraph> graphs = ir::reached_from({graph_});
  graphs.erase(graphs.begin());
  return graphs;
}

std::vector<NodeId> GraphManager::users(NodeId node) const {
  graph_.node(node);  // fails for an unknown node
  std::vector<NodeId> users;
  for (const NodeId id : graph_.nodes()) {
    if (std::ranges::count(graph_.node(id).arguments, node, &FuncGraph::Argument::node) != 0) users.push_back(id);
  }
  return users;
}

void GraphManager::replace(NodeId node, NodeId replacement) {
  detail::FuncGraphBody& body = graph_.body();
  const ir::Node& old = body.at(node);
  body.at(replacement);  // fails for an unknown node
  // The nodes that the replacement is computed from keep their arguments, or there would be a cycle.
  std::vector<bool> needed(body.nodes.size());
  needed[index_of(replacement)] = true;
  for (auto id = body.order.rbegin(); id != body.order.rend(); ++id) {
    for (FuncGraph::Argument& argument : body.at(*id).arguments) {
      if (needed[index_of(*id)]) {
        needed[index_of(argument.node)] = true;
      } else if (argument.node == node) {
        argument.node = replacement;
      }
    }
  }
  if (body.output == node) body.output = replacement;
  // The replacement, and all that it needs, must come before its new users.
  std::stable_partition(std::ranges::find(body.order, node), body.order.end(),
                        [&](NodeId id) { return needed[index_of(id)]; });
  if (needed[index_of(node)] || old.kind == ir::Kind::parameter) return;
  std::erase(body.order, node);
  body.names.erase(old.name);
  body.nodes[index_of(node)] = {old.kind};
  body.dropped[index_of(node)] = true;
}

}  // namespace topcell
