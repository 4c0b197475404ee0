#include "interop/onnx/expansion.h"

#include <topcell/op/call.h>
#include <topcell/op/size.h>

#include <utility>

#include "interop/onnx/limits.h"
#include "interop/onnx/wiring.h"

namespace topcell::onnx {
namespace {

void require_shallow(int depth) {
  op::require(depth <= limits::onnx_nesting, "its functions and subgraphs lie more than {} deep, or one calls itself",
              limits::onnx_nesting);
}

/// Counts what calls stand for, before any is expanded.
class CalledNodes {
 public:
  explicit CalledNodes(const File& file) : functions_(file.functions) {}

  int64_t within(const std::vector<StoredNode>& nodes, bool are_called, int depth) {
    require_shallow(depth);
    int64_t count = 0;
    for (const StoredNode& node : nodes) {
      count += int{are_called} + of_function(node.op, depth);
      for (const auto& [name, attribute] : node.attributes) {
        if (const auto* graph = std::get_if<Subgraph>(&attribute))
          count += within((*graph)->nodes, are_called, depth + 1);
      }
      op::require(count <= limits::onnx_called_nodes, "its functions expand to more than {} nodes",
                  limits::onnx_called_nodes);
    }
    return count;
  }

 private:
  int64_t of_function(const std::string& name, int depth) {
    const auto function = functions_.find(name);
    if (function == functions_.end()) return 0;
    if (!counts_.contains(name)) counts_.emplace(name, within(function->second.nodes, true, depth + 1));
    return counts_.at(name);
  }

  const std::map<std::string, StoredFunction>& functions_;
  std::map<std::string, int64_t> counts_;
};

/// What the names inside a graph or a function stand for.
struct NameScope {
  const NameScope* outer = nullptr;
  /// Of the call, inside a function.
  const Attributes* given = nullptr;
  int depth = 0;
  std::map<std::string, std::string> names = {};

  std::string operator[](const std::string& name) const {
    if (const auto found = names.find(name); found != names.end()) return found->second;
    if (outer) return (*outer)[name];
    if (given && !name.empty()) op::fail("a function has no value named '{}'", name);
    return name;
  }
};

std::vector<std::string> outside_reads(const StoredGraph& graph) {
  std::set<std::string> reads;
  for (const StoredNode& node : graph.nodes) reads.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, type] : graph.inputs) reads.erase(name);
  for (const StoredNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) reads.erase(output);
  }
  reads.erase("");
  return {reads.begin(), reads.end()};
}

class ScopeExpander {
 public:
  explicit ScopeExpander(File& file) : file_(file), values_(file) {}

  void add_nodes(const std::vector<StoredNode>& nodes, const NameScope& scope, std::vector<StoredNode>& expanded) {
    require_shallow(scope.depth);
    for (const StoredNode& source : nodes) {
      StoredNode node = source;
      for (std::string& name : node.inputs) name = scope[name];
      for (std::string& name : node.outputs) name = scope[name];
      if (scope.given) take_given_attributes(node, *scope.given);
      if (const auto function = file_.functions.find(node.op); function != file_.functions.end()) {
        add_call(node, function->second, scope.depth, expanded);
        continue;
      }
      if (!node.name.empty()) node.name = nodes_.take(node.name);
      expand_subgraphs(node, scope);
      expanded.push_back(std::move(node));
    }
  }

 private:
  /// An attribute that refers to one which the call lacks is left out.
  static void take_given_attributes(StoredNode& node, const Attributes& given) {
    for (auto& [name, attribute] : std::exchange(node.attributes, {})) {
      const auto* reference = std::get_if<AttributeReference>(&attribute);
      if (reference && !given.contains(reference->name)) continue;
      node.attributes.emplace(name, reference ? given.at(reference->name) : attribute);
    }
  }

  void name_results(const std::vector<StoredNode>& nodes, NameScope& scope) {
    for (const StoredNode& node : nodes) {
      for (const std::string& name : node.outputs) {
        if (!name.empty() && !scope.names.contains(name)) scope.names[name] = values_.take(name);
      }
    }
  }

  void add_call(const StoredNode& call, const StoredFunction& function, int depth, std::vector<StoredNode>& expanded) {
    op::require(call.inputs.size() <= function.inputs.size() && call.outputs.size() <= function.outputs.size(),
                "{} has more inputs or outputs than its function", call.label());
    Attributes given = call.attributes;
    given.insert(function.defaults.begin(), function.defaults.end());
    for (auto& [name, attribute] : given) {
      if (std::holds_alternative<Subgraph>(attribute)) attribute = Unsupported{"a graph that is given to a function"};
    }
    NameScope scope{.given = &given, .depth = depth + 1};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      scope.names[function.inputs[i]] = i < call.inputs.size() ? call.inputs[i] : "";
    }
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      if (call.outputs[k].empty()) continue;
      const auto [named, is_new] = scope.names.emplace(function.outputs[k], call.outputs[k]);
      if (!is_new) expanded.push_back({"", "Identity", {named->second}, {call.outputs[k]}});
    }
    name_results(function.nodes, scope);
    add_nodes(function.nodes, scope, expanded);
  }

  void expand_subgraphs(StoredNode& node, const NameScope& scope) {
    std::vector<std::shared_ptr<StoredGraph>> graphs;
    std::set<std::string> captures;
    for (auto& [name, attribute] : node.attributes) {
      auto* graph = std::get_if<Subgraph>(&attribute);
      if (!graph) continue;
      *graph = graphs.emplace_back(std::make_shared<StoredGraph>(expanded_graph(**graph, scope)));
      for (const std::string& read : outside_reads(**graph)) captures.insert(read);
    }
    for (const std::shared_ptr<StoredGraph>& graph : graphs) {
      graph->captures.assign(captures.begin(), captures.end());
      sort_nodes(*graph);
    }
    node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
    node.captured = captures.size();
  }

  StoredGraph expanded_graph(const StoredGraph& source, const NameScope& outer) {
    NameScope scope{&outer, outer.given, outer.depth + 1};
    StoredGraph graph{source.name};
    const auto keep_type = [&](const std::string& name, const std::string& renamed) {
      if (source.types.contains(name)) graph.types[renamed] = source.types.at(name);
    };
    for (const auto& [name, type] : source.inputs) {
      graph.inputs.emplace_back(scope.names[name] = values_.take(name), type);
      keep_type(name, scope[name]);
    }
    name_results(source.nodes, scope);
    std::set<std::string> own;
    for (const auto& [name, renamed] : scope.names) own.insert(name);
    for (const auto& [name, value] : source.initializers) {
      file_.initializers.emplace_back(scope.names[name] = values_.take(name), value);
    }
    add_nodes(source.nodes, scope, graph.nodes);
    for (const std::string& name : source.outputs) {
      // ONNX lets no subgraph give a value from outside, as its initializers now are.
      graph.outputs.push_back(own.contains(name) ? scope[name] : values_.take(name));
      if (!own.contains(name)) graph.nodes.push_back({"", "Identity", {scope[name]}, {graph.outputs.back()}});
      keep_type(name, graph.outputs.back());
    }
    return graph;
  }

  File& file_;
  UniqueNames values_;
  UniqueNames nodes_;
};

}  // namespace

void expand_scopes(File& file) {
  CalledNodes(file).within(file.nodes, false, 0);
  std::vector<StoredNode> expanded;
  ScopeExpander(file).add_nodes(file.nodes, {}, expanded);
  file.nodes = std::move(expanded);
  file.functions.clear();
}

}  // namespace topcell::onnx
