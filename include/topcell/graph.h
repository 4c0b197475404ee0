#pragma once

/// \file
/// Functions as data: built by hand, read from text or taken from a cell. See docs/graphs.md.

#include <topcell/abstract.h>
#include <topcell/tensor.h>

#include <memory>
#include <optional>
#include <variant>

namespace topcell {
namespace detail {
struct FuncGraphBody;
}

class Cell;

/// A node, within its graph.
enum class NodeId : int32_t {};

/// A function in A-normal form: each argument is an earlier node. It is a handle, so a copy shares the nodes.
class FuncGraph {
 public:
  /// What a value node holds. A dtype is its name.
  using Value = std::variant<Scalar, Ints, std::string, Tensor>;

  /// Those without a name come first, in the order of the callee's parameters.
  struct Argument {
    /// By position.
    Argument(NodeId node) : node(node) {}
    /// By name.
    Argument(std::string_view name, NodeId node) : name(name), node(node) {}

    std::string name;  ///< The parameter's, or empty.
    NodeId node;       ///< What is passed.
  };

  struct Node;

  /// A graph with no nodes.
  explicit FuncGraph(std::string_view name = "main");
  /// A graph that passes its parameters to one op, in order.
  static FuncGraph of_op(std::string_view op, int parameter_count);

  /// Adds a parameter. Its type has a rank, and its symbols have no rules.
  NodeId parameter(std::string_view name, std::optional<Spec> type = {});
  /// Adds a value node. This, `call`, `tuple` and `item` take an optional name, which no other node may have.
  NodeId value(Value value, std::string_view name = {});
  /// Adds a call of a public op, or of a primitive as `prim.NAME` with its attributes as named arguments.
  NodeId call(std::string_view op, std::vector<Argument> arguments, std::string_view name = {});
  /// Adds a call of another graph. Throws if that makes a cycle.
  NodeId call(const FuncGraph& callee, std::vector<Argument> arguments, std::string_view name = {});
  /// Adds another graph as an argument for `scan`, `while_loop` or `cond`. Throws if that makes a cycle.
  NodeId function(const FuncGraph& graph);
  /// Adds a list of tensors.
  NodeId tuple(const std::vector<NodeId>& items, std::string_view name = {});
  /// Adds one tensor of a tuple, or of a call's results.
  NodeId item(NodeId tuple, int64_t index, std::string_view name = {});
  /// Sets what the graph returns: a tensor or a tuple.
  void set_output(NodeId output);

  /// The function's, without its `@`.
  const std::string& name() const;
  /// In order.
  const std::vector<NodeId>& parameters() const;
  /// Every node, in the order in which they run.
  const std::vector<NodeId>& nodes() const;
  /// The reference lasts until a node is added.
  const Node& node(NodeId id) const;
  /// What the graph returns.
  NodeId output() const;
  /// Whether both are handles to one graph.
  bool operator==(const FuncGraph&) const = default;

  /// Makes the calls eagerly, so that a tape differentiates them and `jit` optimises them.
  Tensors operator()(const Tensors& arguments) const;
  /// The abstracts of the results, for arguments of these types or, with none, of the parameters' own.
  std::vector<Abstract> infer(const std::vector<Spec>& arguments = {}) const;
  /// Gives each tensor that the graph computes the type that follows from those of the parameters.
  void annotate();
  /// Throws unless this graph, and each that it reaches, returns something and calls what exists as it must be called.
  void verify() const;

  /// \private
  detail::FuncGraphBody& body() const;

 private:
  std::shared_ptr<detail::FuncGraphBody> body_;
};

/// One line of a graph.
struct FuncGraph::Node {
  /// Named after the method of `FuncGraph` that adds it.
  enum class Kind : uint8_t { parameter, value, call, tuple, item, function };

  Kind kind;                             ///< Which of the members below count.
  std::string name = {};                 ///< Without its `%`.
  std::optional<Spec> type = {};         ///< It is checked whenever the node runs.
  std::vector<Argument> arguments = {};  ///< A call's, a tuple's items, or an item's tuple.
  Value value = Scalar(0);               ///< Of a value node; for an item, its index.
  std::string op = {};                   ///< What a call calls, unless it has a callee.
  std::optional<FuncGraph> callee = {};  ///< The graph that a call calls, or that a function node is.
  int64_t line = 0;                      ///< In the text that it was read from, from 1.
  int64_t column = 0;                    ///< In that line, from 1.
};

/// Answers questions about a graph as it now is, and rewires it.
class GraphManager {
 public:
  /// It shares the graph's nodes.
  explicit GraphManager(FuncGraph graph) : graph_(std::move(graph)) {}

  /// Each graph that this one calls, directly or not, once.
  std::vector<FuncGraph> sub_graphs() const;
  /// The nodes that have `node` as an argument, in order.
  std::vector<NodeId> users(NodeId node) const;
  /// Gives `replacement` to the users of `node`, but for those that `replacement` itself needs, and to the return.
  /// `node` is dropped if that leaves it unused, unless it is a parameter.
  void replace(NodeId node, NodeId replacement);

 private:
  FuncGraph graph_;
};

/// The text form of these graphs and of all that they reach.
std::string graph_text(const std::vector<FuncGraph>& graphs);
/// The same for Graphviz.
std::string graph_dot(const std::vector<FuncGraph>& graphs);
/// Writes the text form.
std::ostream& operator<<(std::ostream& out, const FuncGraph& graph);

/// Every function of a text, verified; those that no other calls come first. Errors give `file`, a line and a column.
std::vector<FuncGraph> parse_graphs(std::string_view text, std::string_view file = "text");
/// The same for a file.
std::vector<FuncGraph> read_graphs(const std::string& path);

/// For `gradient_graph`.
struct GradientGraphOptions {
  /// Whether the passes run.
  bool optimize = true;
};

/// A graph with the same typed parameters, which gives the gradient of the sum of the first result by each floating
/// one.
FuncGraph gradient_graph(const FuncGraph& graph, GradientGraphOptions options = {});

/// A saved path and one request for its gradient. A value that the two share has one name in both.
struct CellGraphs {
  FuncGraph forward;   ///< The step's ops.
  FuncGraph gradient;  ///< Its backward pass.
};

/// For `graphs_of`.
struct CellGraphsOptions {
  /// Runs the passes. If false, a gradient graph has had them only if it was reused.
  bool optimize = false;
};

/// What a cell has saved, the most recently used path first.
std::vector<CellGraphs> graphs_of(const Cell& cell, CellGraphsOptions options = {});

}  // namespace topcell
