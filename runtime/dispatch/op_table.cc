#include "runtime/dispatch/op_table.h"

#include <limits>

namespace topcell {
namespace {

std::string_view name_of(const OpEntry& entry) { return entry.name; }
std::string_view name_of(const detail::Definition* definition) { return definition->name; }
constexpr auto by_name = [](const auto& item) { return name_of(item); };

template <class T>
const T* find_named(const std::vector<T>& sorted, std::string_view name) {
  const auto found = std::ranges::lower_bound(sorted, name, {}, by_name);
  return found != sorted.end() && name_of(*found) == name ? &*found : nullptr;
}

}  // namespace

template <class T>
const T& Arguments::get(size_t i, std::string_view kind) const {
  if (holds<T>(i)) return std::get<T>(arguments_[i]);
  if (probe_) {
    if (kind.find("tensor") != std::string_view::npos) probe_->reads.at(i) = op::Dependence::shape;
    return std::get<T>(*std::ranges::find_if(probe_->blanks, [](auto& b) { return std::holds_alternative<T>(b); }));
  }
  const op::Call call(entry_.name, Location{});
  op::fail(ErrorKind::argument, has(i) ? "argument '{}' must be {}" : "argument '{}', {}, is missing",
           entry_.parameter_names().at(i), kind);
}

const Tensor& Arguments::tensor(size_t i) const { return get<Tensor>(i, "a tensor"); }

Tensors Arguments::tensors(size_t i) const {
  if (holds<Ints>(i) && ints(i).empty()) return {};
  return holds<Tensor>(i) ? tensor(i) : get<Tensors>(i, "a list of tensors");
}

Operand Arguments::operand(size_t i) const {
  if (holds<Tensor>(i)) return Operand(tensor(i), Location{});
  if (holds<std::string>(i)) return Operand(number(i), Location{});  // such as "inf"
  return {get<Scalar>(i, "a tensor or a number"), Location{}};
}

Scalar Arguments::number(size_t i, std::optional<Scalar> fallback) const {
  if (!has(i) && fallback) return *fallback;
  if (holds<std::string>(i)) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    if (text(i) == "inf") return infinity;
    if (text(i) == "-inf") return -infinity;
    if (text(i) == "nan") return std::numeric_limits<double>::quiet_NaN();
  }
  return get<Scalar>(i, "a number");
}

double Arguments::real(size_t i, std::optional<double> fallback) const {
  return !has(i) && fallback ? *fallback : number(i).as<double>();
}

int64_t Arguments::integer(size_t i, std::optional<int64_t> fallback) const {
  if (!has(i) && fallback) return *fallback;
  const auto& number = get<Scalar>(i, "an integer");
  // The argument is no `monostate`, so asking for one fails, with the usual message.
  if (number.dtype() != int64) get<std::monostate>(i, "an integer");
  return number.as<int64_t>();
}

Integer Arguments::index(size_t i, std::optional<int64_t> fallback) const {
  return holds<Tensor>(i) ? Integer(tensor(i)) : Integer(integer(i, fallback));
}

bool Arguments::flag(size_t i, bool fallback) const {
  return has(i) ? get<Scalar>(i, "true or false").as<bool>() : fallback;
}

Ints Arguments::ints(size_t i) const {
  return holds<Scalar>(i) ? Ints(integer(i)) : get<Ints>(i, "a list of integers");
}

Sizes Arguments::sizes(size_t i) const { return holds<Tensor>(i) ? Sizes(tensor(i)) : Sizes(ints(i)); }

std::string_view Arguments::text(size_t i, std::optional<std::string_view> fallback) const {
  return (!has(i) || probe_) && fallback ? *fallback : get<std::string>(i, "a text");
}

std::vector<std::string_view> OpEntry::parameter_names() const {
  std::vector<std::string_view> names;
  for (size_t begin = 0; begin < parameters.size(); begin += names.back().size() + 2) {
    names.push_back(parameters.substr(begin, parameters.find(',', begin) - begin));
  }
  return names;
}

size_t OpEntry::position_of(std::string_view parameter) const {
  const std::vector<std::string_view> names = parameter_names();
  const auto found = std::ranges::find(names, parameter);
  if (found == names.end()) op::fail("{} has no parameter '{}'; it takes {}", name, parameter, parameters);
  return found - names.begin();
}

Tensors OpEntry::call(std::span<const Argument> arguments) const { return function(Arguments(*this, arguments)); }

OpTable::OpTable(std::span<OpFamily (*const)()> families) {
  for (const auto make : families) {
    const OpFamily family = make();
    ops.insert(ops.end(), family.ops.begin(), family.ops.end());
    primitives.insert(primitives.end(), family.primitives.begin(), family.primitives.end());
  }
  std::ranges::sort(ops, {}, by_name);
  std::ranges::sort(primitives, {}, by_name);
  built_in.insert(primitives.begin(), primitives.end());
}

const OpEntry* find_op(std::string_view name) { return find_named(op_table().ops, name); }

bool is_built_in(const detail::Definition& definition) { return op_table().built_in.contains(&definition); }

const detail::Definition* find_primitive(std::string_view name) {
  const auto* found = find_named(op_table().primitives, name);
  return found ? *found : nullptr;
}

}  // namespace topcell
