#pragma once

#include <topcell/graph.h>
#include <topcell/op/call.h>

#include <algorithm>
#include <functional>
#include <set>

namespace topcell {

struct detail::FuncGraphBody {
  FuncGraphBody() = default;
  FuncGraphBody(const FuncGraphBody&) = delete;
  FuncGraphBody& operator=(const FuncGraphBody&) = delete;
  ~FuncGraphBody();

  FuncGraph::Node& at(NodeId id);
  NodeId add(FuncGraph::Node node);

  std::string name;
  std::string file;
  std::vector<FuncGraph::Node> nodes;  // by id, the dropped ones too
  std::vector<bool> dropped;
  std::vector<NodeId> order;
  std::vector<NodeId> parameters;
  std::set<std::string> names;
  std::optional<NodeId> output;
  std::atomic<bool> is_called = false;
};

namespace ir {

using Node = FuncGraph::Node;
using Kind = Node::Kind;

inline size_t index_of(NodeId id) { return static_cast<size_t>(id); }

/// The graphs and all that they reach, each once. Those that none of them calls come first.
std::vector<FuncGraph> reached_from(const std::vector<FuncGraph>& graphs);

[[noreturn]] void fail_for_cycle(const FuncGraph& caller, const FuncGraph& callee);

/// Runs `action`, and puts `where()` into any error that it throws.
void locating(const std::function<std::string()>& where, const std::function<void()>& action);
/// The same with a node's file, line and column or, if it was built by hand, its graph and its name.
void locating(const FuncGraph& graph, NodeId id, const std::function<void()>& action);
std::string location_text(std::string_view file, int64_t line, int64_t column);

}  // namespace ir
}  // namespace topcell
