#include "runtime/func_graph/calls.h"
#include "runtime/func_graph/lowering.h"
#include "runtime/graph/control_flow.h"
#include "runtime/shapes/attributes.h"

namespace topcell::ir {
namespace {

std::string name_at(std::span<const std::string> names, size_t i) { return i < names.size() ? names[i] : ""; }

/// A name for each symbol, by its number.
class SymbolNames {
 public:
  explicit SymbolNames(std::span<const std::string> given) : given_(given), taken_(given.begin(), given.end()) {}

  std::string operator[](int64_t number) const {
    std::string name = name_at(given_, number);
    if (!name.empty()) return name;
    for (name = "s" + op::to_text(number); taken_.contains(name);) name += '_';
    return name;
  }

 private:
  std::span<const std::string> given_;
  std::set<std::string_view> taken_;
};

class Raiser {
 public:
  Raiser(const Graph& graph, std::span<const std::string> value_names, const SymbolNames& symbol_names,
         std::string_view name)
      : graph_(graph),
        value_names_(value_names),
        symbol_names_(symbol_names),
        raised_(name),
        nodes_(graph.values.size()) {}

  FuncGraph run() {
    for (const ValueId parameter : graph_.parameters) {
      const std::string name = name_at(value_names_, parameter);
      nodes_[parameter] = raised_.parameter(name.empty() ? "x" + op::to_text(parameter) : name, type_of(parameter));
    }
    for (const TypedNode& node : graph_.nodes) add(node);
    std::vector<NodeId> outputs;
    outputs.reserve(graph_.outputs.size());
    for (const ValueId output : graph_.outputs) outputs.push_back(node_of(output));
    raised_.set_output(outputs.size() == 1 ? outputs[0] : raised_.tuple(outputs));
    return raised_;
  }

 private:
  Spec::Dim dim_of(SizeOrSymbol dim) const {
    return dim.is_symbol() ? Symbol(symbol_names_[dim.symbol()]) : Spec::Dim(dim.size());
  }

  Spec type_of(ValueId value) const {
    std::vector<Spec::Dim> dims;
    for (const SizeOrSymbol dim : graph_.shape_of(value)) dims.push_back(dim_of(dim));
    return {graph_.values[value].dtype, std::move(dims)};
  }

  NodeId node_of(ValueId value) {
    std::optional<NodeId>& node = nodes_[value];
    if (!node) node = raised_.value(graph_.values[value].constant);
    return *node;
  }

  /// A flag that is false goes without saying.
  void add_attributes(detail::Primitive op, std::vector<FuncGraph::Argument>& arguments) {
    for (const auto& [name, value] : attributes_of(op)) {
      if (const auto* dtype = std::get_if<DType>(&value)) {
        arguments.emplace_back(name, raised_.value(op::to_text(*dtype)));
      } else if (const auto* list = std::get_if<Ints>(&value)) {
        arguments.emplace_back(name, raised_.value(*list));
      } else if (const Scalar number = std::get<Scalar>(value); number.dtype() != boolean || number.as<bool>()) {
        arguments.emplace_back(name, raised_.value(number));
      }
    }
  }

  /// Parameters that it does not use bring their number up to `parameter_count`.
  static FuncGraph function_of(const Graph& graph, std::string_view name, size_t parameter_count) {
    FuncGraph function = Raiser(graph, {}, SymbolNames({}), name).run();
    while (function.parameters().size() < parameter_count) {
      function.parameter("unused" + op::to_text(function.parameters().size()));
    }
    return function;
  }

  NodeId add_control_flow(const ControlFlow& flow, std::span<const ValueId> inputs, const std::string& name) {
    const auto next = [&](size_t count) {
      std::vector<NodeId> items;
      for (const ValueId input : inputs.first(count)) items.push_back(node_of(input));
      inputs = inputs.subspan(count);
      return raised_.tuple(items);
    };
    if (flow.kind == ControlFlow::Kind::cond) {
      const NodeId predicate = node_of(inputs[0]);
      inputs = inputs.subspan(1);
      const NodeId if_true = raised_.function(function_of(flow.graphs[0], "if_true", inputs.size()));
      const NodeId if_false = raised_.function(function_of(flow.graphs[1], "if_false", inputs.size()));
      return raised_.call("cond", {predicate, if_true, if_false, next(inputs.size())}, name);
    }
    const FuncGraph turn = function_of(flow.graphs[0], "body", inputs.size());
    if (flow.kind == ControlFlow::Kind::while_loop) {
      FuncGraph first_of("condition");
      for (size_t i = 0; i < inputs.size(); ++i) first_of.parameter("x" + op::to_text(i));
      first_of.set_output(first_of.parameters()[0]);
      const NodeId condition = raised_.function(first_of);
      const NodeId body = raised_.function(turn);
      return raised_.call("while_loop", {condition, body, next(flow.carry_count), next(inputs.size())}, name);
    }
    const NodeId body = raised_.function(turn);
    std::vector<FuncGraph::Argument> arguments{body, next(flow.carry_count), next(flow.sequence_count),
                                               next(inputs.size())};
    if (flow.kind == ControlFlow::Kind::reverse_scan) arguments.emplace_back("reverse", raised_.value(Scalar(true)));
    return raised_.call("scan", std::move(arguments), name);
  }

  NodeId add_call(const TypedNode& node, const std::string& name) {
    if (const ControlFlow* flow = control_flow_of(graph_, node)) {
      return add_control_flow(*flow, std::span(node.inputs).subspan(1), name);
    }
    std::vector<FuncGraph::Argument> arguments;
    for (const ValueId input : node.inputs) arguments.emplace_back(node_of(input));
    add_attributes(node.primitive(), arguments);
    if (!node.callee) return raised_.call(stored_name_of(*node.definition), std::move(arguments), name);
    const FuncGraph fused = Raiser(*node.callee, {}, symbol_names_, node.definition->name).run();
    return raised_.call(fused, std::move(arguments), name);
  }

  void add(const TypedNode& node) {
    const bool is_single = node.result_count == 1;
    const NodeId call = add_call(node, is_single ? name_at(value_names_, node.first_result) : "");
    for (int32_t k = 0; k < node.result_count; ++k) {
      const ValueId value = node.first_result + k;
      const NodeId result = is_single ? call : raised_.item(call, k, name_at(value_names_, value));
      raised_.body().at(result).type = type_of(value);
      nodes_[value] = result;
    }
  }

  const Graph& graph_;
  std::span<const std::string> value_names_;
  const SymbolNames& symbol_names_;
  FuncGraph raised_;
  std::vector<std::optional<NodeId>> nodes_;
};

}  // namespace

FuncGraph raise(const NamedGraph& lowered, std::string_view name) {
  return Raiser(lowered.graph, lowered.value_names, SymbolNames(lowered.symbol_names), name).run();
}

}  // namespace topcell::ir
