#pragma once

// An op's data members by name, for messages, passes and the text form.

#include <topcell/detail/definition.h>

#include <variant>

namespace topcell {

struct Attribute {
  /// A set of dimensions is a list.
  using Value = std::variant<Scalar, DType, Ints>;

  std::string_view name;
  Value value;
};

/// None for an op that does not name its members.
std::vector<Attribute> attributes_of(detail::Primitive op);
/// One that the op has.
Attribute::Value attribute_of(detail::Primitive op, std::string_view name);
/// Fails if the op has no such member, or the value does not fit it.
void set_attribute(const detail::Definition& definition, std::span<uint64_t> words, const Attribute& attribute);
/// `dim=1, keepdim=true`
std::string attribute_text(detail::Primitive op);

}  // namespace topcell
