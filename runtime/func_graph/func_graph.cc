#include <topcell/detail/messages.h>
#include "runtime/func_graph/body.h"
#include "runtime/func_graph/literals.h"
#include "runtime/tensor/storage.h"

namespace topcell {

using ir::Kind;
using ir::Node;

namespace {

/// An error whose message already starts with where it arose. The calls around it add their locations at the end.
class LocatedError : public Error {
 public:
  using Error::Error;
};

void require_plain(const Spec& type) {
  if (!type.has_rank()) op::fail("a type in a graph has a rank; for any rank, leave the type out");
  for (const Spec::Dim& dim : type.dims()) {
    if (dim.options.min != 0 || dim.options.max != INT64_MAX || dim.options.divisor != 1) {
      op::fail("symbol {} has rules, which a graph cannot hold; declare them with set_inputs", dim.symbol);
    }
  }
}

void note_call(const FuncGraph& caller, const FuncGraph& callee) {
  if (callee == caller || (caller.body().is_called && std::ranges::count(ir::reached_from({callee}), caller) != 0)) {
    ir::fail_for_cycle(caller, callee);
  }
  callee.body().is_called = true;
}

}  // namespace

// A long chain of calls is freed in a loop: the outermost destructor takes over the nodes of the others.
detail::FuncGraphBody::~FuncGraphBody() {
  static constinit thread_local std::vector<std::vector<Node>>* waiting = nullptr;
  if (waiting) {
    waiting->push_back(std::move(nodes));
    return;
  }
  std::vector<std::vector<Node>> rest;
  waiting = &rest;
  nodes.clear();  // each callee that dies here adds its own nodes to `rest`
  while (!rest.empty()) {
    nodes = std::move(rest.back());
    rest.pop_back();
    nodes.clear();
  }
  waiting = nullptr;
}

Node& detail::FuncGraphBody::at(NodeId id) {
  if (ir::index_of(id) >= nodes.size() || dropped[ir::index_of(id)]) {
    op::fail("@{} has no node {}", ir::name_text(name), static_cast<int32_t>(id));
  }
  return nodes[ir::index_of(id)];
}

NodeId detail::FuncGraphBody::add(Node node) {
  for (const FuncGraph::Argument& argument : node.arguments) at(argument.node);  // fails for an unknown node
  if (node.type) require_plain(*node.type);
  if (!node.name.empty() && !names.insert(node.name).second) op::fail("%{} is defined twice", ir::name_text(node.name));
  nodes.push_back(std::move(node));
  dropped.push_back(false);
  return order.emplace_back(static_cast<NodeId>(nodes.size() - 1));
}

FuncGraph::FuncGraph(std::string_view name) : body_(std::make_shared<detail::FuncGraphBody>()) {
  if (name.empty()) op::fail("a graph needs a name");
  body_->name = name;
}

FuncGraph FuncGraph::of_op(std::string_view op, int parameter_count) {
  if (parameter_count < 0) op::fail("a graph cannot have {} parameters", parameter_count);
  FuncGraph graph(op);
  std::vector<Argument> arguments;
  arguments.reserve(parameter_count);
  for (int i = 0; i < parameter_count; ++i) arguments.emplace_back(graph.parameter("x" + op::to_text(i)));
  graph.set_output(graph.call(op, std::move(arguments)));
  graph.verify();
  return graph;
}

NodeId FuncGraph::parameter(std::string_view name, std::optional<Spec> type) {
  if (name.empty()) op::fail("a parameter needs a name");
  return body().parameters.emplace_back(body().add({Kind::parameter, std::string(name), std::move(type)}));
}

NodeId FuncGraph::value(Value value, std::string_view name) {
  if (const auto* tensor = std::get_if<Tensor>(&value); tensor && lacks_elements(*tensor)) {
    op::fail("a value node cannot hold a tensor that is being traced or mapped");
  }
  return body().add({.kind = Kind::value, .name = std::string(name), .value = std::move(value)});
}

NodeId FuncGraph::call(std::string_view op, std::vector<Argument> arguments, std::string_view name) {
  return body().add(
      {.kind = Kind::call, .name = std::string(name), .arguments = std::move(arguments), .op = std::string(op)});
}

NodeId FuncGraph::call(const FuncGraph& callee, std::vector<Argument> arguments, std::string_view name) {
  note_call(*this, callee);
  return body().add(
      {.kind = Kind::call, .name = std::string(name), .arguments = std::move(arguments), .callee = callee});
}

NodeId FuncGraph::function(const FuncGraph& graph) {
  note_call(*this, graph);
  return body().add({.kind = Kind::function, .callee = graph});
}

NodeId FuncGraph::tuple(const std::vector<NodeId>& items, std::string_view name) {
  return body().add({.kind = Kind::tuple, .name = std::string(name), .arguments = {items.begin(), items.end()}});
}

NodeId FuncGraph::item(NodeId tuple, int64_t index, std::string_view name) {
  if (index < 0) op::fail("items count from 0, so there is no item {}", index);
  return body().add({.kind = Kind::item, .name = std::string(name), .arguments = {tuple}, .value = Scalar(index)});
}

void FuncGraph::set_output(NodeId output) {
  body().at(output);
  body().output = output;
}

const std::string& FuncGraph::name() const { return body().name; }
const std::vector<NodeId>& FuncGraph::parameters() const { return body().parameters; }
const std::vector<NodeId>& FuncGraph::nodes() const { return body().order; }
const Node& FuncGraph::node(NodeId id) const { return body().at(id); }

NodeId FuncGraph::output() const {
  const std::optional<NodeId> output = body().output;
  if (!output) op::fail("@{} returns nothing; call set_output", ir::name_text(name()));
  return *output;
}

detail::FuncGraphBody& FuncGraph::body() const {
  if (!body_) op::fail("this graph was moved from");
  return *body_;
}

void ir::fail_for_cycle(const FuncGraph& caller, const FuncGraph& callee) {
  op::fail("a cycle of calls: @{} calls @{}, which leads back to it", name_text(caller.name()),
           name_text(callee.name()));
}

std::string ir::location_text(std::string_view file, int64_t line, int64_t column) {
  return std::string(file) + ":" + op::to_text(line) + ":" + op::to_text(column);
}

void ir::locating(const std::function<std::string()>& where, const std::function<void()>& action) {
  constexpr size_t longest_trail = 1000;
  try {
    action();
  } catch (const LocatedError& error) {
    const std::string message = error.what();
    if (message.size() > longest_trail) throw;
    throw LocatedError(message + "; called at " + where(), error.kind());
  } catch (const OutOfMemory& shortage) {
    detail::rethrow_at(where(), shortage);
  } catch (const Error& error) {
    throw LocatedError(where() + ": " + error.what(), error.kind());
  }
}

void ir::locating(const FuncGraph& graph, NodeId id, const std::function<void()>& action) {
  const auto where = [&] {
    const Node& node = graph.node(id);
    if (node.line != 0) return location_text(graph.body().file, node.line, node.column);
    return "@" + name_text(graph.name()) + ", " +
           (node.name.empty() ? "node " + op::to_text(index_of(id)) : "%" + name_text(node.name));
  };
  locating(where, action);
}

}  // namespace topcell
