#include "runtime/func_graph/calls.h"
#include "runtime/func_graph/lowering.h"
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

  void add(const TypedNode& node) {
    std::vector<FuncGraph::Argument> arguments;
    for (const ValueId input : node.inputs) arguments.emplace_back(node_of(input));
    add_attributes(node.primitive(), arguments);
    const bool is_single = node.result_count == 1;
    const std::string name = is_single ? name_at(value_names_, node.first_result) : "";
    const NodeId call = node.callee ? raised_.call(Raiser(*node.callee, {}, symbol_names_, node.definition->name).run(),
                                                   std::move(arguments), name)
                                    : raised_.call(stored_name_of(*node.definition), std::move(arguments), name);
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
