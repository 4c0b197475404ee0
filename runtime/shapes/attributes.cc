#include "runtime/shapes/attributes.h"

namespace topcell {
namespace {

using Field = op::Fields::Field;
using FieldKind = op::Fields::Kind;

template <class T>
T& member(const Field& field) {
  return *static_cast<T*>(field.address);
}

template <class Use>
void for_fields(const detail::Definition& definition, std::span<uint64_t> words, Use use) {
  if (!definition.fields) return;
  const auto each = [](const op::Fields& fields, void* context) {
    for (const Field& field : fields.all()) (*static_cast<Use*>(context))(field);
  };
  definition.fields(words.data(), each, &use);
}

Attribute::Value read(const Field& field) {
  switch (field.kind) {
    case FieldKind::flag: return Scalar(member<bool>(field));
    case FieldKind::integer: return Scalar(member<int>(field));
    case FieldKind::long_integer: return Scalar(member<int64_t>(field));
    case FieldKind::real: return Scalar(member<double>(field));
    case FieldKind::dtype: return member<DType>(field);
    case FieldKind::list: return Ints(std::span(&member<int>(field), field.count));
    default: break;
  }
  Ints dims;
  for (int dim = 0; dim < max_rank; ++dim) {
    if (member<op::DimSet>(field).has(dim)) dims.push_back(dim);
  }
  return dims;
}

void write(const Field& field, const Attribute::Value& value) {
  const auto require = [&](bool fits, std::string_view what) {
    if (!fits) op::fail("attribute '{}' must be {}", field.name, what);
  };
  const auto narrowed = [&](int64_t number) {
    require(number == static_cast<int>(number), "within 32 bits");
    return static_cast<int>(number);
  };
  const auto number = [&](DType dtype, std::string_view what) {
    const auto* scalar = std::get_if<Scalar>(&value);
    require(scalar && (scalar->dtype() == dtype || dtype == float64), what);
    return *scalar;
  };
  const auto* list = std::get_if<Ints>(&value);
  switch (field.kind) {
    case FieldKind::flag: member<bool>(field) = number(boolean, "true or false").as<bool>(); break;
    case FieldKind::integer: member<int>(field) = narrowed(number(int64, "an integer").as<int64_t>()); break;
    case FieldKind::long_integer: member<int64_t>(field) = number(int64, "an integer").as<int64_t>(); break;
    case FieldKind::real: member<double>(field) = number(float64, "a number").as<double>(); break;
    case FieldKind::dtype:
      require(std::holds_alternative<DType>(value), "a dtype");
      member<DType>(field) = std::get<DType>(value);
      break;
    case FieldKind::dims:
      require(list && std::ranges::all_of(*list, [](int64_t dim) { return dim >= 0; }), "a list of dims from 0");
      member<op::DimSet>(field) = op::DimSet::of(*list, max_rank);
      break;
    case FieldKind::list:
      require(list && list->size() == field.count, "a list of " + op::to_text(field.count) + " integers");
      std::ranges::transform(*list, &member<int>(field), narrowed);
  }
}

}  // namespace

std::vector<Attribute> attributes_of(detail::Primitive op) {
  std::vector<Attribute> attributes;
  detail::PoolVector<uint64_t> words(op.attributes, op.attributes + op.definition->attribute_words);
  for_fields(*op.definition, words, [&](const Field& field) { attributes.push_back({field.name, read(field)}); });
  return attributes;
}

Attribute::Value attribute_of(detail::Primitive op, std::string_view name) {
  for (Attribute& attribute : attributes_of(op)) {
    if (attribute.name == name) return std::move(attribute.value);
  }
  op::fail("{} has no attribute '{}'", op.definition->name, name);
}

void set_attribute(const detail::Definition& definition, std::span<uint64_t> words, const Attribute& attribute) {
  bool found = false;
  for_fields(definition, words, [&](const Field& field) {
    if (field.name != attribute.name) return;
    write(field, attribute.value);
    found = true;
  });
  if (!found) op::fail("{} has no attribute '{}'", definition.name, attribute.name);
}

std::string attribute_text(detail::Primitive op) {
  std::string text;
  for (const auto& [name, value] : attributes_of(op)) {
    text.append(text.empty() ? "" : ", ").append(name).append("=");
    text += std::visit([](const auto& held) { return op::to_text(held); }, value);
  }
  return text;
}

}  // namespace topcell
