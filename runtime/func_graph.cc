#include "runtime/func_graph.h"

#include "runtime/pool.h"

namespace topcell {
namespace {

std::string field_text(const op::Fields::Field& field) {
  using Kind = op::Fields::Kind;
  Ints list;
  switch (field.kind) {
    case Kind::flag: return op::to_text(*static_cast<const bool*>(field.address));
    case Kind::integer: return op::to_text(*static_cast<const int*>(field.address));
    case Kind::long_integer: return op::to_text(*static_cast<const int64_t*>(field.address));
    case Kind::real: return op::to_text(*static_cast<const double*>(field.address));
    case Kind::dtype: return op::to_text(*static_cast<const DType*>(field.address));
    case Kind::list: list = std::span(static_cast<const int*>(field.address), field.count); break;
    case Kind::dims:
      for (int dim = 0; dim < max_rank; ++dim) {
        if (static_cast<const op::DimSet*>(field.address)->has(dim)) list.push_back(dim);
      }
  }
  return op::to_text(list);
}

template <class Vector>
size_t pooled_bytes(const Vector& items) {
  return items.empty() ? 0 : pool::class_bytes(pool::class_of(items.size() * sizeof(items[0])));
}

}  // namespace

size_t FuncGraph::bytes() const {
  size_t total = values.capacity() * sizeof(Value) + nodes.capacity() * sizeof(Node) +
                 (parameters.capacity() + outputs.capacity()) * sizeof(ValueId);
  for (const Ints& shape : shapes) total += sizeof(shape) + pooled_bytes(shape);
  for (const Value& value : values) total += value.constant.defined() ? value.constant.body().owner->block_bytes : 0;
  for (const Node& node : nodes) total += pooled_bytes(node.attributes) + pooled_bytes(node.inputs);
  return total;
}

std::string attribute_text(op::Primitive op) {
  std::string text;
  if (!op.definition->fields) return text;
  std::vector<uint64_t> attributes(op.attributes, op.attributes + op.definition->attribute_words);
  const auto append = [](const op::Fields& fields, void* context) {
    std::string& out = *static_cast<std::string*>(context);
    for (const op::Fields::Field& field : fields.all()) {
      out.append(out.empty() ? "" : ", ").append(field.name).append("=").append(field_text(field));
    }
  };
  op.definition->fields(attributes.data(), append, &text);
  return text;
}

}  // namespace topcell
