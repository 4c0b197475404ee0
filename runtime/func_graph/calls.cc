#include "runtime/func_graph/calls.h"

#include <map>
#include "runtime/func_graph/literals.h"
#include "runtime/io/limits.h"
#include "runtime/shapes/attributes.h"

namespace topcell::ir {
namespace {

bool takes_closure(const detail::Definition& definition) {
  return definition.has_effect && definition.signature.parameters != 0 &&
         definition.signature.of(0) == op::Dependence::none;
}

size_t positional_count(const Node& call) {
  const auto is_positional = [](const FuncGraph::Argument& argument) { return argument.name.empty(); };
  const auto named = std::ranges::find_if_not(call.arguments, is_positional);
  if (std::any_of(named, call.arguments.end(), is_positional)) op::fail("an argument without a name follows one with");
  return named - call.arguments.begin();
}

Binding bind_names(const Node& call, const std::string& callee, const std::vector<std::string_view>& parameters) {
  const auto listed = [&] {
    std::string text;
    for (const std::string_view parameter : parameters) text += (text.empty() ? "" : ", ") + name_text(parameter);
    return "(" + text + ")";
  };
  const size_t positional = positional_count(call);
  if (positional > parameters.size()) op::fail("{} takes {}, but is given {} arguments", callee, listed(), positional);
  Binding binding(parameters.size());
  for (size_t i = 0; i < positional; ++i) binding[i] = call.arguments[i].node;
  if (positional == call.arguments.size()) return binding;
  std::map<std::string_view, size_t> positions;
  for (size_t i = 0; i < parameters.size(); ++i) positions[parameters[i]] = i;
  for (const auto& [name, node] : std::span(call.arguments).subspan(positional)) {
    const auto found = positions.find(name);
    if (found == positions.end()) op::fail("{} takes {}, and no {}", callee, listed(), name_text(name));
    std::optional<NodeId>& bound = binding[found->second];
    if (bound) op::fail("{} is given {} twice", callee, name_text(name));
    bound = node;
  }
  return binding;
}

bool is_function(const FuncGraph& graph, std::optional<NodeId> id) {
  return id && graph.node(*id).kind == Kind::function;
}

Attribute::Value attribute_value(const Node& node, std::string_view name) {
  if (node.kind != Kind::value || std::holds_alternative<Tensor>(node.value)) {
    op::fail("attribute {} must be a number, a list or a dtype's name", name_text(name));
  }
  if (const auto* text = std::get_if<std::string>(&node.value)) return dtype_named(*text);
  if (const auto* list = std::get_if<Ints>(&node.value)) return *list;
  return std::get<Scalar>(node.value);
}

}  // namespace

const OpEntry& op_named(std::string_view name) {
  const OpEntry* entry = find_op(name);
  if (!entry) op::fail("there is no op named {}; a function is called with an @ before its name", name_text(name));
  return *entry;
}

Binding bind(const Node& call, const OpEntry& op) { return bind_names(call, op.name, op.parameter_names()); }

Binding bind(const Node& call, const FuncGraph& callee) {
  std::vector<std::string_view> names;
  for (const NodeId parameter : callee.parameters()) names.push_back(callee.node(parameter).name);
  const std::string name = "@" + name_text(callee.name());
  Binding binding = bind_names(call, name, names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!binding[i]) {
      op::fail("{} takes {} arguments, and is given none for {}", name, names.size(), name_text(names[i]));
    }
  }
  return binding;
}

bool is_control_flow(std::string_view op) { return op == "scan" || op == "while_loop" || op == "cond"; }

Binding bind_control_flow(const FuncGraph& graph, const Node& call) {
  std::vector<std::string_view> parameters{"body", "init", "sequences", "shared", "reverse"};
  if (call.op == "while_loop") parameters = {"condition", "body", "init", "shared"};
  if (call.op == "cond") parameters = {"predicate", "if_true", "if_false", "operands"};
  Binding binding = bind_names(call, call.op, parameters);
  for (size_t i = 0; i < binding.size(); ++i) {
    const std::string_view name = parameters[i];
    const bool takes_function = name == "body" || name == "condition" || name.starts_with("if_");
    if (takes_function == is_function(graph, binding[i])) continue;
    op::fail("{} takes {} for {}", call.op, takes_function ? "a function, such as @step," : "no function", name);
  }
  return binding;
}

PrimitiveCall bind_primitive(const FuncGraph& graph, const Node& call) {
  const size_t inputs = positional_count(call);
  if (!is_stored_name(call.op)) op::fail("there is no primitive named {}", name_text(call.op));
  const detail::Definition* found = primitive_stored_as(call.op);
  if (!found) return {};
  const detail::Definition& definition = *found;
  if (const detail::Signature& signature = definition.signature; !signature.takes(inputs)) {
    op::fail("{} takes {}{} inputs, but is given {}", call.op, signature.parameters - signature.variadic,
             signature.variadic ? " or more" : "", inputs);
  }
  PrimitiveCall bound{&definition, std::vector<uint64_t>(definition.attribute_words)};
  std::set<std::string_view> given;
  for (const auto& [name, node] : call.arguments) {
    if (name.empty()) {
      bound.inputs.push_back(node);
    } else if (given.insert(name).second) {
      set_attribute(definition, bound.attributes, {name, attribute_value(graph.node(node), name)});
    } else {
      op::fail("{} is given {} twice", call.op, name_text(name));
    }
  }
  for (const auto& [name, value] : attributes_of({&definition, bound.attributes.data()})) {
    const auto* number = std::get_if<Scalar>(&value);
    const bool is_flag = number && number->dtype() == boolean;
    if (!is_flag && !given.contains(name)) op::fail("{} needs its attribute {}", call.op, name);
  }
  if (takes_closure(definition)) return {};
  bound.result_count = definition.result_count(bound.attributes.data());
  if (bound.result_count < 0 || bound.result_count > limits::results) {
    op::fail("{} cannot give {} results", call.op, bound.result_count);
  }
  return bound;
}

void verify_calls(const FuncGraph& graph) {
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    if (node.kind != Kind::call) continue;
    locating(graph, id, [&] {
      if (is_control_flow(node.op)) {
        bind_control_flow(graph, node);
      } else if (std::ranges::any_of(node.arguments,
                                     [&](const auto& given) { return is_function(graph, given.node); })) {
        op::fail("only scan, while_loop and cond take a function");
      } else if (node.callee) {
        ir::bind(node, *node.callee);
      } else if (node.op.starts_with(primitive_prefix)) {
        bind_primitive(graph, node);
      } else {
        ir::bind(node, op_named(node.op));
      }
    });
  }
}

}  // namespace topcell::ir

void topcell::FuncGraph::verify() const {
  for (const FuncGraph& graph : ir::reached_from({*this})) {
    graph.output();  // fails if there is none
    ir::verify_calls(graph);
  }
}
