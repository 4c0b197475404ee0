#include <map>
#include <ostream>

#include "runtime/func_graph/body.h"
#include "runtime/func_graph/literals.h"

namespace topcell {
namespace ir {
namespace {

// A larger tensor gets a line of its own.
constexpr int64_t most_inline_elements = 8;

/// Two graphs may have one name, but two functions of a text may not.
class FunctionNames {
 public:
  explicit FunctionNames(const std::vector<FuncGraph>& graphs) {
    std::set<std::string> taken;
    for (const FuncGraph& graph : graphs) taken.insert(graph.name());
    std::map<std::string, int64_t> counts;
    for (const FuncGraph& graph : graphs) {
      std::string name = graph.name();
      int64_t& count = counts[name];
      ++count;
      if (count > 1) {
        while (!taken.insert(graph.name() + "_" + op::to_text(count)).second) ++count;
        name += "_" + op::to_text(count);
      }
      names_[&graph.body()] = "@" + name_text(name);
    }
  }

  const std::string& operator[](const FuncGraph& graph) const { return names_.at(&graph.body()); }

 private:
  std::map<const detail::FuncGraphBody*, std::string> names_;
};

/// The words for each node of one graph. Values and tuples without a name are written where they are used.
class Wording {
 public:
  Wording(const FuncGraph& graph, const FunctionNames& functions)
      : graph_(graph), functions_(functions), uses_(graph.body().nodes.size()) {
    int64_t number = 0;
    for (const NodeId id : graph.nodes()) {
      std::string name = graph.node(id).name;
      if (is_inline(id)) {
        uses_[index_of(id)] = expression(id);
        continue;
      }
      while (name.empty() || (graph.node(id).name.empty() && graph.body().names.contains(name))) {
        name = op::to_text(++number);
      }
      uses_[index_of(id)] = "%" + name_text(name);
    }
  }

  bool is_inline(NodeId id) const {
    const Node& node = graph_.node(id);
    const auto* tensor = std::get_if<Tensor>(&node.value);
    return node.name.empty() && (node.kind == Kind::tuple || node.kind == Kind::function ||
                                 (node.kind == Kind::value && (!tensor || tensor->numel() <= most_inline_elements)));
  }

  const std::string& use(NodeId id) const { return uses_[index_of(id)]; }

  std::string declaration(NodeId id) const {
    const std::optional<Spec>& type = graph_.node(id).type;
    return type ? use(id) + ": " + type_text(*type) : use(id);
  }

  std::string expression(NodeId id) const {
    const Node& node = graph_.node(id);
    if (node.kind == Kind::value) return value_text(node.value);
    if (node.kind == Kind::function && node.callee) return functions_[*node.callee];
    if (node.kind == Kind::item) return use(node.arguments[0].node) + "[" + value_text(node.value) + "]";
    std::string text;
    if (node.kind != Kind::tuple) text = node.callee ? functions_[*node.callee] : name_text(node.op);
    text += '(';
    for (const FuncGraph::Argument& argument : node.arguments) {
      text += &argument == node.arguments.data() ? "" : ", ";
      text += argument.name.empty() ? use(argument.node) : name_text(argument.name) + "=" + use(argument.node);
    }
    return text + ')';
  }

 private:
  const FuncGraph& graph_;
  const FunctionNames& functions_;
  std::vector<std::string> uses_;
};

std::string function_text(const FuncGraph& graph, const FunctionNames& functions) {
  constexpr size_t widest_line = 120;
  const Wording words(graph, functions);
  std::string on_one_line;
  std::string on_many_lines;
  for (const NodeId id : graph.parameters()) {
    on_one_line += (on_one_line.empty() ? "" : ", ") + words.declaration(id);
    on_many_lines += (on_many_lines.empty() ? "\n    " : ",\n    ") + words.declaration(id);
  }
  std::string text = "func " + functions[graph] + "(";
  text += (text.size() + on_one_line.size() + 3 > widest_line ? on_many_lines : on_one_line) + ") {\n";
  for (const NodeId id : graph.nodes()) {
    if (graph.node(id).kind == Kind::parameter || words.is_inline(id)) continue;
    text += "  " + words.declaration(id) + " = " + words.expression(id) + "\n";
  }
  return text + "  return " + words.use(graph.output()) + "\n}\n";
}

/// Graphviz reads backslashes and HTML entities in a label.
std::string label_line(std::string_view line) {
  constexpr size_t longest = 80;
  std::string label;
  for (const char c : line) {
    if (label.size() > longest && (c & 0xc0) != 0x80) return label + "...";
    if (c == '"' || c == '\\') label += '\\';
    label += c;
    if (c == '&') label += "amp;";
  }
  return label;
}

std::string function_dot(const FuncGraph& graph, const FunctionNames& functions, const std::string& prefix) {
  const Wording words(graph, functions);
  const auto vertex = [&](NodeId id) { return prefix + "_" + op::to_text(index_of(id)); };
  std::string dot = "  subgraph cluster_" + prefix + " {\n    label=\"" + label_line(functions[graph]) + "\";\n";
  const auto add_edges = [&](NodeId from, const std::string& to) {
    using Sources = std::vector<FuncGraph::Argument>;
    for (const auto& source : words.is_inline(from) ? graph.node(from).arguments : Sources{from}) {
      if (!words.is_inline(source.node)) dot += "    " + vertex(source.node) + " -> " + to + ";\n";
    }
  };
  for (const NodeId id : graph.nodes()) {
    if (words.is_inline(id)) continue;
    const Node& node = graph.node(id);
    const bool is_parameter = node.kind == Kind::parameter;
    dot += "    " + vertex(id) + " [label=\"" + label_line(words.declaration(id)) +
           (is_parameter ? "\", fillcolor=lightblue" : "\\n" + label_line(words.expression(id)) + "\"") +
           (node.callee ? ", fillcolor=moccasin];\n" : "];\n");
    for (const FuncGraph::Argument& argument : node.arguments) add_edges(argument.node, vertex(id));
  }
  dot += "    " + prefix + " [label=\"return " + label_line(words.use(graph.output())) + "\", fillcolor=palegreen];\n";
  add_edges(graph.output(), prefix);
  return dot + "  }\n";
}

}  // namespace
}  // namespace ir

std::string graph_text(const std::vector<FuncGraph>& graphs) {
  const std::vector<FuncGraph> reached = ir::reached_from(graphs);
  const ir::FunctionNames functions(reached);
  std::string text = "topcell graph 2\n";
  for (const FuncGraph& graph : reached) text += "\n" + ir::function_text(graph, functions);
  return text;
}

std::string graph_dot(const std::vector<FuncGraph>& graphs) {
  const std::vector<FuncGraph> reached = ir::reached_from(graphs);
  const ir::FunctionNames functions(reached);
  std::string dot =
      "digraph {\n  graph [fontname=Helvetica, color=gray, ranksep=0.3];\n"
      "  node [fontname=Helvetica, fontsize=11, shape=box, style=\"rounded,filled\", fillcolor=white];\n";
  for (size_t i = 0; i < reached.size(); ++i) dot += ir::function_dot(reached[i], functions, "f" + op::to_text(i));
  return dot + "}\n";
}

std::ostream& operator<<(std::ostream& out, const FuncGraph& graph) { return out << graph_text({graph}); }

}  // namespace topcell
