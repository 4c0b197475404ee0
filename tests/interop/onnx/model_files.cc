#include "tests/interop/onnx/model_files.h"

#include <google/protobuf/unknown_field_set.h>
#include <onnx/defs/parser.h>
#include <topcell/ops/copies.h>

namespace topcell::testing {
namespace {

void restore_dots(std::string& name) {
  for (size_t at = name.find("__"); at != std::string::npos; at = name.find("__")) name.replace(at, 2, ".");
}

void add_entry(::onnx::TensorProto& proto, const std::string& key, const std::string& value) {
  ::onnx::StringStringEntryProto& entry = *proto.add_external_data();
  entry.set_key(key);
  entry.set_value(value);
}

/// To the field `metadata_props`, which has this number in the message.
template <class Message>
void add_note(Message& message, int field, const std::string& key, const std::string& value) {
  ::onnx::StringStringEntryProto entry;
  entry.set_key(key);
  entry.set_value(value);
  message.mutable_unknown_fields()->AddLengthDelimited(field, entry.SerializeAsString());
}

void add_export_notes(::onnx::GraphProto& graph, const ModelFile& file) {
  add_note(graph, 16, "pkg.torch.export.ExportedProgram.graph_signature", file.signature);
  for (const auto& [name, origins] : file.folded_from) {
    ::onnx::ValueInfoProto& value = *graph.add_value_info();
    value.set_name(name);
    add_note(value, 4, "pkg.onnxscript.optimizer.folded_from", origins);
  }
  for (::onnx::NodeProto& node : *graph.mutable_node()) {
    const auto call = file.calls.find(node.output(0));
    if (call != file.calls.end()) add_note(node, 9, "pkg.torch.onnx.fx_node", call->second);
    const auto modules = file.modules.find(node.output(0));
    if (modules != file.modules.end()) add_note(node, 9, "pkg.torch.onnx.name_scopes", modules->second);
  }
}

template <class Message>
void parse(Message& message, const std::string& text) {
  const ::onnx::Common::Status status = ::onnx::OnnxParser::Parse(message, text.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
}

}  // namespace

std::string tensor_bytes(const Tensor& tensor) {
  const Tensor dense = clone(tensor);
  return {static_cast<const char*>(dense.body().data), static_cast<size_t>(dense.numel() * item_size(dense.dtype()))};
}

std::string model_bytes(const ModelFile& file) {
  ::onnx::ModelProto model;
  model.set_producer_name(file.producer);
  model.add_opset_import()->set_version(file.opset);
  ::onnx::GraphProto& graph = *model.mutable_graph();
  parse(graph, file.text);
  for (const std::string& function : file.functions) parse(*model.add_functions(), "<domain: \"own\">" + function);
  int number = 0;
  for (::onnx::NodeProto& node : *graph.mutable_node()) {
    node.set_name(node.op_type() + "_" + std::to_string(number++));
    if (node.output_size() > 0 && file.node_names.contains(node.output(0)))
      node.set_name(file.node_names.at(node.output(0)));
    for (std::string& name : *node.mutable_input()) restore_dots(name);
    for (std::string& name : *node.mutable_output()) restore_dots(name);
  }
  size_t offset = 0;
  for (const auto& [name, tensor] : file.initializers) {
    constexpr int numbers_by_dtype[] = {9, 2, 6, 7, 10, 16, 1, 11, 3, 5};
    ::onnx::TensorProto& proto = *graph.add_initializer();
    proto.set_name(name);
    proto.set_data_type(numbers_by_dtype[static_cast<int>(tensor.dtype())]);
    for (const int64_t size : tensor.shape()) proto.add_dims(size);
    const std::string bytes = tensor_bytes(tensor);
    if (file.data_file.empty()) {
      proto.set_raw_data(bytes);
      continue;
    }
    proto.set_data_location(::onnx::TensorProto::EXTERNAL);
    add_entry(proto, "location", file.data_file);
    add_entry(proto, "offset", std::to_string(offset));
    add_entry(proto, "length", std::to_string(bytes.size()));
    offset += bytes.size();
  }
  if (!file.signature.empty()) add_export_notes(graph, file);
  return model.SerializeAsString();
}

}  // namespace topcell::testing
