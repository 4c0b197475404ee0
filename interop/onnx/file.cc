#include "interop/onnx/file.h"

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>
#include <topcell/creation.h>
#include <topcell/op/shape.h>
#include <topcell/ops/copies.h>

#include <topcell/detail/messages.h>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>
#include "interop/onnx/limits.h"

namespace topcell::onnx {
namespace {

namespace fs = std::filesystem;
using ::onnx::AttributeProto;
using ::onnx::TensorProto;

std::ifstream open_binary(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) op::fail("'{}' is not a file", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) op::fail("cannot open '{}': {}", path.string(), std::generic_category().message(errno));
  return file;
}

/// Fails for a name that leads out of the model's folder. Where the model is a link, its target's folder counts too.
fs::path data_file(const fs::path& model, const std::string& location) {
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  std::error_code unresolved;
  fs::path data = fs::weakly_canonical(folder / location, unresolved);
  if (unresolved) op::fail("cannot open '{}': {}", location, unresolved.message());
  const auto is_within = [&](const fs::path& root) {
    return std::mismatch(root.begin(), root.end(), data.begin(), data.end()).first == root.end();
  };
  if (!is_within(folder) && !is_within(fs::canonical(model).parent_path())) {
    op::fail("its data file '{}' is outside the model's folder", location);
  }
  return data;
}

int64_t byte_count(const std::string& text) {
  int64_t count = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0) op::fail("'{}' is no count of bytes", text);
  return count;
}

Tensor external_tensor(const TensorProto& proto, DType dtype, const Ints& shape, int64_t bytes, const fs::path& model) {
  std::map<std::string, std::string> entries{{"offset", "0"}, {"length", op::to_text(bytes)}};
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  const fs::path path = data_file(model, entries["location"]);
  std::ifstream file = open_binary(path);
  const int64_t offset = byte_count(entries["offset"]);
  if (byte_count(entries["length"]) != bytes) op::fail("it needs {} bytes, but has {}", bytes, entries["length"]);
  if (static_cast<int64_t>(fs::file_size(path)) - offset < bytes) op::fail("'{}' is cut off", path.string());
  Tensor read = zeros(shape, {dtype});
  if (!file.seekg(offset).read(static_cast<char*>(read.body().data), bytes))
    op::fail("cannot read '{}'", path.string());
  return read;
}

/// Types of under 32 bits are listed as `int32`, the 16-bit floats by their bits.
Tensor listed_tensor(const TensorProto& proto, DType dtype, const Ints& shape) {
  if (dtype == float32) return tensor(proto.float_data(), shape);
  if (dtype == float64) return tensor(proto.double_data(), shape);
  if (dtype == int64) return tensor(proto.int64_data(), shape);
  if (!is_floating(dtype)) return tensor(proto.int32_data(), shape, {dtype});
  const std::vector<uint16_t> bits(proto.int32_data().begin(), proto.int32_data().end());
  return from_memory(bits.data(), std::ssize(bits), dtype, shape);
}

Supported<Tensor> read_tensor(const TensorProto& proto, const fs::path& model) try {
  const Supported<DType> supported = dtype_numbered(proto.data_type());
  if (const auto* lack = std::get_if<Unsupported>(&supported)) return *lack;
  if (proto.dims_size() > max_rank) return Unsupported{"rank " + op::to_text(proto.dims_size())};
  const DType dtype = std::get<DType>(supported);
  const Ints shape = proto.dims();
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) op::fail("its shape is {}", shape);
  const int64_t bytes = (op::SizeList(shape.data(), std::ssize(shape)).product() * item_size(dtype)).raw();
  const bool is_external = proto.data_location() == TensorProto::EXTERNAL;
  if (!is_external && !proto.has_raw_data()) return listed_tensor(proto, dtype, shape);

  const DType stored = dtype == boolean ? uint8 : dtype;  // a byte may be other than 0 and 1
  const std::string& raw = proto.raw_data();
  if (!is_external && std::ssize(raw) != bytes) op::fail("it needs {} bytes, but has {}", bytes, raw.size());
  const Tensor read = is_external ? external_tensor(proto, stored, shape, bytes, model)
                                  : from_memory(raw.data(), bytes / item_size(dtype), stored, shape);
  return stored == dtype ? read : to(read, dtype);
} catch (const Error& error) {
  detail::rethrow_at("tensor '" + proto.name() + "'", error);
}

Supported<Spec> read_type(const ::onnx::TypeProto& type) {
  if (!type.has_tensor_type()) return Unsupported{"an input that is no tensor"};
  const Supported<DType> dtype = dtype_numbered(type.tensor_type().elem_type());
  if (const auto* lack = std::get_if<Unsupported>(&dtype)) return *lack;
  if (!type.tensor_type().has_shape()) return Spec(std::get<DType>(dtype), Ints(unknown_rank));
  std::vector<Spec::Dim> dims;
  for (const auto& dim : type.tensor_type().shape().dim()) {
    const bool is_named = !dim.dim_param().empty() && dim.dim_param() != "?";
    const int64_t size = dim.has_dim_value() ? std::max(dim.dim_value(), unknown) : unknown;
    dims.push_back(is_named ? Spec::Dim(Symbol(dim.dim_param())) : Spec::Dim(size));
  }
  if (dims.size() > max_rank) return Unsupported{"rank " + op::to_text(dims.size())};
  return Spec(std::get<DType>(dtype), std::move(dims));
}

template <class Texts>
std::vector<std::string> texts_of(const Texts& texts) {
  return {texts.begin(), texts.end()};
}

/// The values of a field that holds text or messages. ONNX 1.12 knows the newer fields only by their numbers.
std::vector<std::string> field_values(const google::protobuf::MessageLite& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  std::vector<std::string> values;
  if (!fields.ParseFromString(message.SerializeAsString())) return values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() != number || field.type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) continue;
    values.emplace_back(field.length_delimited());
  }
  return values;
}

/// The entries of a message's `metadata_props`, which has this number.
std::map<std::string, std::string> metadata_of(const google::protobuf::MessageLite& message, int number) {
  std::map<std::string, std::string> entries;
  for (const std::string& bytes : field_values(message, number)) {
    ::onnx::StringStringEntryProto entry;
    if (entry.ParseFromString(bytes)) entries.emplace(entry.key(), entry.value());
  }
  return entries;
}

StoredGraph read_graph(::onnx::GraphProto& proto, const fs::path& model);

Attribute read_attribute(AttributeProto& proto, const fs::path& model) {
  if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
  switch (proto.type()) {
    case AttributeProto::INT: return proto.i();
    case AttributeProto::FLOAT: return double{proto.f()};
    case AttributeProto::STRING: return proto.s();
    case AttributeProto::INTS: return Ints(proto.ints());
    case AttributeProto::FLOATS: return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS: return texts_of(proto.strings());
    case AttributeProto::TENSOR:
      return std::visit([](const auto& held) { return Attribute(held); }, read_tensor(proto.t(), model));
    case AttributeProto::GRAPH: return std::make_shared<const StoredGraph>(read_graph(*proto.mutable_g(), model));
    case AttributeProto::TYPE_PROTO: return StoredType{proto.tp().SerializeAsString()};
    default: return Unsupported{"an attribute of type " + AttributeProto::AttributeType_Name(proto.type())};
  }
}

bool is_standard_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string op_name(const std::string& domain, const std::string& name, const std::vector<std::string>& overload) {
  const std::string suffix = overload.empty() || overload.back().empty() ? "" : ":" + overload.back();
  return (is_standard_domain(domain) ? name : domain + "." + name) + suffix;
}

/// The message gives up its attributes, which `field_values` would copy.
StoredNode read_node(::onnx::NodeProto& proto, const fs::path& model) {
  constexpr int overload = 8, metadata = 9;
  StoredNode node{proto.name(), proto.op_type(), texts_of(proto.input()), texts_of(proto.output())};
  for (AttributeProto& attribute : *proto.mutable_attribute()) {
    if (!node.attributes.emplace(attribute.name(), read_attribute(attribute, model)).second) {
      op::fail("{} has attribute {} twice", node.label(), attribute.name());
    }
  }
  proto.clear_attribute();
  node.op = op_name(proto.domain(), proto.op_type(), field_values(proto, overload));
  std::map<std::string, std::string> notes = metadata_of(proto, metadata);
  node.call = std::move(notes["pkg.torch.onnx.fx_node"]);
  node.modules = std::move(notes["pkg.torch.onnx.name_scopes"]);
  return node;
}

/// The message gives up its nodes and its tensors' data.
StoredGraph read_graph(::onnx::GraphProto& proto, const fs::path& model) {
  StoredGraph graph{proto.name()};
  for (TensorProto& initializer : *proto.mutable_initializer()) {
    graph.initializers.emplace_back(initializer.name(), read_tensor(initializer, model));
    const std::unique_ptr<std::string> freed(initializer.release_raw_data());
  }
  for (const auto& sparse : proto.sparse_initializer()) {
    graph.initializers.emplace_back(sparse.values().name(), Unsupported{"a sparse initializer"});
  }
  std::set<std::string_view> initialized;
  for (const auto& [name, value] : graph.initializers) initialized.insert(name);
  for (const auto& input : proto.input()) {
    if (!initialized.contains(input.name())) graph.inputs.emplace_back(input.name(), read_type(input.type()));
    if (input.has_type()) graph.types[input.name()] = {input.type().SerializeAsString()};
  }
  for (const auto& output : proto.output()) {
    graph.outputs.push_back(output.name());
    if (output.has_type()) graph.types.try_emplace(output.name(), StoredType{output.type().SerializeAsString()});
  }
  for (::onnx::NodeProto& node : *proto.mutable_node()) graph.nodes.push_back(read_node(node, model));
  proto.clear_node();
  proto.clear_initializer();
  return graph;
}

void read_function(::onnx::FunctionProto& proto, const fs::path& model, File& file) {
  constexpr int defaults = 11, overload = 13;
  StoredFunction function{texts_of(proto.input()), texts_of(proto.output())};
  for (::onnx::NodeProto& node : *proto.mutable_node()) function.nodes.push_back(read_node(node, model));
  for (const std::string& bytes : field_values(proto, defaults)) {
    AttributeProto attribute;
    if (!attribute.ParseFromString(bytes)) op::fail("a default of function '{}' is damaged", proto.name());
    function.defaults.emplace(attribute.name(), read_attribute(attribute, model));
  }
  const std::string name = op_name(proto.domain(), proto.name(), field_values(proto, overload));
  if (!file.functions.emplace(name, std::move(function)).second) op::fail("function '{}' is defined twice", name);
  // ONNX requires that a function's ops mean the same at its opset as at the model's, if that has one.
  for (const auto& opset : proto.opset_import()) {
    if (is_standard_domain(opset.domain()) && file.opset == 0) file.opset = opset.version();
  }
}

void read_export_notes(const ::onnx::GraphProto& graph, File& file) {
  constexpr int of_graph = 16, of_value = 4;
  file.signature = metadata_of(graph, of_graph)["pkg.torch.export.ExportedProgram.graph_signature"];
  for (const ::onnx::ValueInfoProto& value : graph.value_info()) {
    std::string origins = metadata_of(value, of_value)["pkg.onnxscript.optimizer.folded_from"];
    if (!origins.empty()) file.folded_from[value.name()] = std::move(origins);
  }
}

/// Takes what `save` has noted out of the model's metadata.
void read_own_notes(::onnx::ModelProto& model, File& file) {
  google::protobuf::RepeatedPtrField<::onnx::StringStringEntryProto> entries;
  entries.Swap(model.mutable_metadata_props());
  for (const auto& entry : entries) {
    const auto* use = std::ranges::find(use_names, entry.value());
    if (entry.key().starts_with(use_key) && use != std::end(use_names)) {
      file.uses[entry.key().substr(use_key.size())] = static_cast<Use>(use - use_names);
    } else if (entry.key().starts_with(alias_key)) {
      file.aliases[entry.key().substr(alias_key.size())] = entry.value();
    } else {
      *model.add_metadata_props() = entry;
    }
  }
}

constexpr std::pair<int64_t, DType> numbered_dtypes[] = {{1, float32},  {2, uint8},    {3, int8},    {5, int16},
                                                         {6, int32},    {7, int64},    {9, boolean}, {10, float16},
                                                         {11, float64}, {16, bfloat16}};

}  // namespace

std::string StoredNode::label() const {
  return op + " node '" + (name.empty() && !outputs.empty() ? outputs[0] : name) + "'";
}

UniqueNames::UniqueNames(const StoredGraph& graph) {
  for (const auto& [name, type] : graph.inputs) taken_.insert(name);
  for (const auto& [name, value] : graph.initializers) taken_.insert(name);
  for (const StoredNode& node : graph.nodes) taken_.insert(node.outputs.begin(), node.outputs.end());
}

std::string UniqueNames::take(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.insert(name).second) name = wanted + "_" + op::to_text(++number_);
  return name;
}

Supported<DType> dtype_numbered(int64_t number) {
  static const std::map<int64_t, std::string> others{{4, "uint16"},          {8, "string"},          {12, "uint32"},
                                                     {13, "uint64"},         {14, "complex64"},      {15, "complex128"},
                                                     {17, "float8e4m3fn"},   {18, "float8e4m3fnuz"}, {19, "float8e5m2"},
                                                     {20, "float8e5m2fnuz"}, {21, "uint4"},          {22, "int4"}};
  for (const auto& [its_number, dtype] : numbered_dtypes) {
    if (its_number == number) return dtype;
  }
  return Unsupported{"dtype " + (others.contains(number) ? others.at(number) : op::to_text(number))};
}

Supported<Spec> declared_type(const StoredGraph& graph, const std::string& name) {
  ::onnx::TypeProto type;
  if (!graph.types.contains(name) || !type.ParseFromString(graph.types.at(name).bytes)) return Unsupported{"no type"};
  return read_type(type);
}

int64_t number_of_dtype(DType dtype) {
  for (const auto& [number, its_dtype] : numbered_dtypes) {
    if (its_dtype == dtype) return number;
  }
  op::fail("a model cannot have dtype {}", dtype);
}

File read_file(const std::string& path) {
  ::onnx::ModelProto model;
  std::ifstream stream = open_binary(path);
  if (const uint64_t size = fs::file_size(path); size > limits::onnx_file_bytes) {
    op::fail("it has {} bytes, but the limit is {}; a larger model keeps its weights as external data", size,
             limits::onnx_file_bytes);
  }
  // The opsets follow the graph, so a file that is cut between two fields has none.
  if (!model.ParseFromIstream(&stream) || !model.has_graph() || model.opset_import().empty()) {
    op::fail("it is cut off, or is not an ONNX model");
  }
  File file{read_graph(*model.mutable_graph(), path)};
  file.from_pytorch = model.producer_name() == "pytorch";
  file.from_quantizer = model.producer_name() == "onnx.quantize";
  for (const auto& opset : model.opset_import()) {
    if (is_standard_domain(opset.domain())) file.opset = opset.version();
  }
  for (::onnx::FunctionProto& function : *model.mutable_functions()) read_function(function, path, file);
  read_export_notes(model.graph(), file);
  read_own_notes(model, file);
  model.clear_graph();
  model.clear_functions();
  model.clear_training_info();
  file.header = model.SerializeAsString();
  return file;
}

}  // namespace topcell::onnx
