#include "interop/onnx/translation.h"

#include <topcell/op/call.h>
#include <topcell/op/size.h>

#include "interop/onnx/primitive_call.h"
#include "interop/onnx/writing.h"

namespace topcell::onnx {
namespace {

std::vector<FuncGraph::Argument> results_of(const FuncGraph& graph) {
  const FuncGraph::Node& output = graph.node(graph.output());
  return output.kind == FuncGraph::Node::Kind::tuple ? output.arguments
                                                     : std::vector<FuncGraph::Argument>{graph.output()};
}

/// A trace gives each tensor its type, but for constants and the views by which it names its results.
Spec traced_type(const FuncGraph& graph, NodeId id) {
  const FuncGraph::Node& node = graph.node(id);
  if (node.type) return *node.type;
  if (const auto* tensor = std::get_if<Tensor>(&node.value)) return {tensor->dtype(), tensor->shape()};
  return traced_type(graph, node.arguments.at(0).node);
}

Translation translation_of(std::string_view primitive) {
  static const Translations all = [] {
    Translations table = elementwise_translations();
    table.merge(layer_translations());
    table.merge(layout_translations());
    return table;
  }();
  const auto found = all.find(primitive);
  return found == all.end() ? nullptr : found->second;
}

class GraphTranslator {
 public:
  explicit GraphTranslator(const FuncGraph& graph) : graph_(graph) {}

  File run(const std::vector<std::string>& outputs) {
    file_.name = graph_.name();
    file_.opset = written_opset;
    for (const std::string& output : outputs) file_.outputs.push_back(names_.take(output));
    for (const NodeId id : graph_.parameters()) {
      const FuncGraph::Node& input = graph_.node(id);
      values_[id] = {names_.take(input.name)};
      const Spec type = traced_type(graph_, id);
      file_.inputs.emplace_back(input.name, type);
      file_.types[input.name] = stored_type(type);
    }
    for (const NodeId id : graph_.nodes()) {
      if (graph_.node(id).kind == FuncGraph::Node::Kind::call) add_call(id);
    }
    const std::vector<FuncGraph::Argument> results = results_of(graph_);
    for (size_t k = 0; k < results.size(); ++k) {
      const Name result = name_of(results[k].node);
      file_.nodes.push_back({"", "Identity", {result}, {outputs[k]}});
    }
    report();
    add_output_types(file_, graph_);
    return std::move(file_);
  }

 private:
  void add_call(NodeId id) {
    const FuncGraph::Node& node = graph_.node(id);
    const std::string primitive = node.op.substr(node.op.find('.') + 1);
    const Translation translate = translation_of(primitive);
    if (!translate) {
      lacks_.insert(primitive);
      return;
    }
    try {
      PrimitiveCall call = call_of(node);
      NameList results = translate(call);
      call.require_all_read();
      values_[id] = std::move(results);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      lacks_.insert(primitive + " " + error.what());
    }
  }

  PrimitiveCall call_of(const FuncGraph::Node& node) {
    std::vector<PrimitiveCall::Operand> operands;
    std::map<std::string, FuncGraph::Value> attributes;
    for (const auto& [name, argument] : node.arguments) {
      const FuncGraph::Value& value = graph_.node(argument).value;
      const auto* tensor = std::get_if<Tensor>(&value);
      // The closure of a hook is only for the backward pass.
      if (node.op == "prim.hook" && argument == node.arguments[0].node) continue;
      if (name.empty())
        operands.push_back({name_of(argument), traced_type(graph_, argument), tensor ? *tensor : Tensor()});
      if (!name.empty()) attributes.emplace(name, value);
    }
    return {write_, std::move(operands), std::move(attributes), node.type};
  }

  /// It is empty for the result of a primitive that could not be written.
  Name name_of(NodeId id) {
    const FuncGraph::Node& node = graph_.node(id);
    if (node.kind == FuncGraph::Node::Kind::value && !values_.contains(id)) {
      values_[id] = {add_tensor(std::get<Tensor>(node.value))};
    }
    const bool is_item = node.kind == FuncGraph::Node::Kind::item;
    const NameList& results = values_[is_item ? node.arguments[0].node : id];
    const size_t k = is_item ? std::get<Scalar>(node.value).as<size_t>() : 0;
    if (k < results.size()) return results[k];
    if (!results.empty()) lacks_.insert("a gradient of " + graph_.node(node.arguments[0].node).op);
    return {};
  }

  Name add_tensor(const Tensor& tensor) {
    if (tensor.body().role < detail::Role::buffer) return write_.constant(tensor);
    Name name = names_.take(tensor.name().empty() ? "weight" : std::string(tensor.name()));
    file_.initializers.emplace_back(name, tensor);
    if (is_floating(tensor.dtype())) file_.uses[name] = tensor.is_parameter() ? Use::parameter : Use::buffer;
    return name;
  }

  void report() const {
    std::string text;
    for (const std::string& lack : lacks_) text += (text.empty() ? "" : ", ") + lack;
    const char* remedy = lacks_.contains("dropout") ? "; call eval() on a module that drops" : "";
    op::require(text.empty(), "the function uses what cannot be written as ONNX: {}{}", text, remedy);
  }

  const FuncGraph& graph_;
  File file_;
  UniqueNames names_;
  NodeWriter write_{file_, names_};
  std::map<NodeId, NameList> values_;
  std::set<std::string> lacks_;
};

}  // namespace

File translated(const FuncGraph& graph, const std::vector<std::string>& outputs) {
  return GraphTranslator(graph).run(outputs);
}

void add_output_types(File& file, const FuncGraph& graph) {
  const std::vector<FuncGraph::Argument> results = results_of(graph);
  for (size_t k = 0; k < results.size(); ++k) {
    file.types.try_emplace(file.outputs[k], stored_type(traced_type(graph, results[k].node)));
  }
}

}  // namespace topcell::onnx
