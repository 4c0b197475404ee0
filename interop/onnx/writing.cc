#include "interop/onnx/writing.h"

#include <onnx/onnx_pb.h>
#include <topcell/op/call.h>
#include <topcell/op/size.h>
#include <topcell/ops/copies.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <optional>

#include "interop/onnx/limits.h"

namespace topcell::onnx {
namespace {

/// A file that takes its name only when it is whole.
class PendingFile {
 public:
  explicit PendingFile(std::string path)
      : path_(std::move(path)), draft_(path_ + ".partial"), stream_(draft_, std::ios::binary) {
    check();
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() { std::remove(draft_.c_str()); }

  std::string name() const { return std::filesystem::path(path_).filename(); }
  std::ofstream& stream() { return stream_; }
  void close() {
    stream_.close();
    check();
  }
  void publish() const {
    if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail();
  }

 private:
  [[noreturn]] void fail() const {
    op::fail(ErrorKind::file, "cannot write '{}': {}", name(), std::generic_category().message(errno));
  }
  void check() const {
    if (!stream_) fail();
  }

  std::string path_;
  std::string draft_;
  std::ofstream stream_;
};

int64_t stored_bytes(const Tensor& tensor) { return tensor.numel() * item_size(tensor.dtype()); }

void set_entry(::onnx::StringStringEntryProto& entry, const std::string& key, std::string_view value) {
  entry.set_key(key);
  entry.set_value(std::string(value));
}

/// Small tensors stay out of `data`, since other programs infer shapes from them.
void write_tensor_proto(::onnx::TensorProto& proto, const Tensor& tensor, PendingFile* data) {
  constexpr int64_t small = 1024;
  proto.set_data_type(static_cast<int>(number_of_dtype(tensor.dtype())));
  for (const int64_t size : tensor.shape()) proto.add_dims(size);
  const Tensor dense = contiguous(tensor);
  const auto* first = static_cast<const char*>(dense.body().data);
  const int64_t bytes = stored_bytes(dense);
  if (!data || bytes < small) return proto.set_raw_data(std::string(first, first + bytes));
  proto.set_data_location(::onnx::TensorProto::EXTERNAL);
  set_entry(*proto.add_external_data(), "location", data->name());
  set_entry(*proto.add_external_data(), "offset", op::to_text(int64_t{data->stream().tellp()}));
  set_entry(*proto.add_external_data(), "length", op::to_text(bytes));
  data->stream().write(first, bytes);
}

void write_graph(::onnx::GraphProto& proto, const StoredGraph& graph, PendingFile* data);

struct AttributeWriter {
  using Proto = ::onnx::AttributeProto;

  Proto& as(Proto::AttributeType type) const {
    proto.set_type(type);
    return proto;
  }
  void operator()(int64_t number) const { as(Proto::INT).set_i(number); }
  void operator()(double number) const { as(Proto::FLOAT).set_f(static_cast<float>(number)); }
  void operator()(const std::string& text) const { as(Proto::STRING).set_s(text); }
  void operator()(const Ints& list) const { as(Proto::INTS).mutable_ints()->Add(list.begin(), list.end()); }
  void operator()(const std::vector<double>& list) const {
    as(Proto::FLOATS).mutable_floats()->Add(list.begin(), list.end());
  }
  void operator()(const std::vector<std::string>& list) const {
    as(Proto::STRINGS).mutable_strings()->Add(list.begin(), list.end());
  }
  void operator()(const Tensor& tensor) const { write_tensor_proto(*as(Proto::TENSOR).mutable_t(), tensor, data); }
  void operator()(const Subgraph& graph) const { write_graph(*as(Proto::GRAPH).mutable_g(), *graph, data); }
  void operator()(const StoredType& type) const {
    op::require(as(Proto::TYPE_PROTO).mutable_tp()->ParseFromString(type.bytes), "a type is damaged");
  }
  void operator()(const Unsupported& lack) const { op::fail("cannot write {}", lack.what); }
  void operator()(const AttributeReference& /*reference*/) const { op::fail("cannot write a function's attribute"); }

  Proto& proto;
  PendingFile* data;
};

void write_node(::onnx::NodeProto& proto, const StoredNode& node, PendingFile* data) {
  const size_t dot = node.op.rfind('.');
  proto.set_name(node.name);
  proto.set_op_type(node.op.substr(dot + 1));
  if (dot != std::string::npos) proto.set_domain(node.op.substr(0, dot));
  for (size_t i = 0; i < node.own_inputs(); ++i) proto.add_input(node.inputs[i]);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    ::onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    std::visit(AttributeWriter{attribute, data}, value);
  }
}

void write_graph(::onnx::GraphProto& proto, const StoredGraph& graph, PendingFile* data) {
  const auto describe = [&](::onnx::ValueInfoProto& value, const std::string& name) {
    value.set_name(name);
    if (!graph.types.contains(name)) return;
    op::require(value.mutable_type()->ParseFromString(graph.types.at(name).bytes), "a type is damaged");
  };
  proto.set_name(graph.name.empty() ? "main" : graph.name);
  for (const auto& [name, type] : graph.inputs) describe(*proto.add_input(), name);
  for (const std::string& name : graph.outputs) describe(*proto.add_output(), name);
  for (const auto& [name, value] : graph.initializers) {
    ::onnx::TensorProto& initializer = *proto.add_initializer();
    initializer.set_name(name);
    write_tensor_proto(initializer, std::get<Tensor>(value), data);
  }
  for (const StoredNode& node : graph.nodes) write_node(*proto.add_node(), node, data);
}

::onnx::ModelProto header_of(const File& file) {
  // Before version 4 each initializer had to be an input too. Version 8 came with the opset that we write.
  constexpr int64_t least_version = 4, own_version = 8;
  ::onnx::ModelProto model;
  op::require(model.ParseFromString(file.header), "the header is damaged");
  model.set_ir_version(file.header.empty() ? own_version : std::max<int64_t>(model.ir_version(), least_version));
  if (file.header.empty()) model.set_producer_name("topcell");
  const auto is_standard = [](const auto& opset) { return opset.domain().empty() || opset.domain() == "ai.onnx"; };
  if (std::ranges::none_of(model.opset_import(), is_standard)) model.add_opset_import()->set_version(file.opset);
  for (const auto& [name, value] : file.initializers) {
    if (!file.uses.contains(name)) continue;
    set_entry(*model.add_metadata_props(), std::string(use_key) + name,
              use_names[static_cast<int>(file.uses.at(name))]);
  }
  for (const auto& [alias, name] : file.aliases) {
    set_entry(*model.add_metadata_props(), std::string(alias_key) + alias, name);
  }
  return model;
}

}  // namespace

StoredType stored_type(const Spec& spec) {
  ::onnx::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(static_cast<int>(number_of_dtype(spec.dtype())));
  ::onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const Spec::Dim& dim : spec.dims()) {
    auto& stored = *shape.add_dim();
    if (dim.size != unknown) stored.set_dim_value(dim.size);
    if (!dim.symbol.empty()) stored.set_dim_param(dim.symbol);
  }
  return {type.SerializeAsString()};
}

void write_file(const std::string& path, const File& file, bool external_data) {
  uint64_t weight_bytes = 0;
  for (const auto& [name, value] : file.initializers) weight_bytes += stored_bytes(std::get<Tensor>(value));
  PendingFile main(path);
  std::optional<PendingFile> data;
  // The last quarter is left for the nodes.
  if (external_data || weight_bytes > limits::onnx_file_bytes / 4 * 3) data.emplace(path + ".data");

  ::onnx::ModelProto model = header_of(file);
  write_graph(*model.mutable_graph(), file, data ? &*data : nullptr);
  op::require(model.ByteSizeLong() <= limits::onnx_file_bytes, "it is too large for one file; set .external_data");
  const bool is_whole = model.SerializeToOstream(&main.stream());
  main.close();
  op::require(is_whole, "protobuf cannot write it");
  if (data) {
    data->close();
    data->publish();
  }
  main.publish();
}

}  // namespace topcell::onnx
