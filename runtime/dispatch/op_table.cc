#include "runtime/dispatch/op_table.h"

#include <limits>

#include "runtime/graph/tracer.h"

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

void Arguments::refuse(size_t i, const char* kind) const {
  const op::Call call(entry_.name, Location{});
  op::fail(ErrorKind::argument, has(i) ? "argument '{}' must be {}" : "argument '{}', {}, is missing",
           entry_.parameter_names().at(i), kind);
}

template <class T>
const T& Arguments::get(size_t i, const char* kind) const {
  if (!holds<T>(i)) refuse(i, kind);
  return *std::get_if<T>(&arguments_[i]);
}

ParameterUse& Arguments::note(size_t i, unsigned kinds) const {
  ParameterUse& use = probe_->parameters.at(i);
  use.kinds |= kinds;
  return use;
}

bool Arguments::note_optional(size_t i) const {
  ParameterUse& use = note(i, 0);
  if (!use.fallback) use.fallback.emplace();
  return true;
}

template <class T>
T Arguments::probed(size_t i, unsigned kinds, const std::optional<T>& fallback, T blank) const {
  ParameterUse& use = note(i, kinds);
  if (!fallback) return blank;
  // An entry that has asked whether the argument is given has its own answer for one that is not.
  if (!use.fallback) use.fallback.emplace(*fallback);
  return *fallback;
}

const Tensor& Arguments::tensor(size_t i) const {
  if (!probe_) return get<Tensor>(i, "a tensor");
  note(i, ParameterUse::tensor).is_operand = true;
  return probe_->blank;
}

Tensors Arguments::tensors(size_t i) const {
  if (probe_) note(i, ParameterUse::tensors).is_operand = true;
  if (probe_ || (holds<Ints>(i) && ints(i).empty())) return {};
  return holds<Tensor>(i) ? tensor(i) : get<Tensors>(i, "a list of tensors");
}

Operand Arguments::operand(size_t i, std::optional<Scalar> fallback) const {
  if (holds<Tensor>(i)) return Operand(tensor(i), Location{});
  if (probe_) note(i, 0).is_operand = true;
  // A text, such as "inf", may be a number too.
  if (probe_ || fallback || holds<std::string>(i)) return {number(i, fallback), Location{}};
  return {get<Scalar>(i, "a tensor or a number"), Location{}};
}

Scalar Arguments::number(size_t i, std::optional<Scalar> fallback) const {
  if (probe_) return probed<Scalar>(i, ParameterUse::flag | ParameterUse::integer | ParameterUse::real, fallback, 0);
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
  if (probe_) return probed<Scalar>(i, ParameterUse::real, fallback, 0).as<double>();
  return !has(i) && fallback ? *fallback : number(i).as<double>();
}

int64_t Arguments::integer(size_t i, std::optional<int64_t> fallback) const {
  if (probe_) return probed<Scalar>(i, ParameterUse::integer, fallback, 0).as<int64_t>();
  if (!has(i) && fallback) return *fallback;
  const auto& number = get<Scalar>(i, "an integer");
  if (number.dtype() != int64) refuse(i, "an integer");
  return number.as<int64_t>();
}

Integer Arguments::index(size_t i, std::optional<int64_t> fallback) const {
  return holds<Tensor>(i) ? Integer(tensor(i)) : Integer(integer(i, fallback));
}

bool Arguments::flag(size_t i, bool fallback) const {
  if (probe_) return probed<Scalar>(i, ParameterUse::flag, fallback, false).as<bool>();
  return has(i) ? get<Scalar>(i, "true or false").as<bool>() : fallback;
}

Ints Arguments::ints(size_t i) const {
  if (probe_) return probed<Ints>(i, ParameterUse::integer | ParameterUse::ints, std::nullopt, Ints());
  return holds<Scalar>(i) ? Ints(integer(i)) : get<Ints>(i, "a list of integers");
}

Ints Arguments::ints(size_t i, const Ints& fallback) const {
  if (probe_) return probed<Ints>(i, ParameterUse::integer | ParameterUse::ints, fallback, Ints());
  return has(i) ? ints(i) : fallback;
}

Sizes Arguments::sizes(size_t i) const { return holds<Tensor>(i) ? Sizes(tensor(i)) : Sizes(ints(i)); }

std::string_view Arguments::text(size_t i, std::optional<std::string_view> fallback) const {
  if (!probe_) return !has(i) && fallback ? *fallback : get<std::string>(i, "a text");
  ParameterUse& use = note(i, ParameterUse::text);
  if (fallback) use.fallback.emplace(std::string(*fallback));
  return fallback.value_or("");
}

DType Arguments::dtype(size_t i) const {
  if (!probe_) return dtype_named(get<std::string>(i, "a dtype"));
  note(i, ParameterUse::dtype);
  return float32;
}

std::optional<Generator> Arguments::generator() const {
  if (probe_) probe_->draws = true;
  return unlisted_ ? unlisted_->generator : std::nullopt;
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

OpProbe OpEntry::probe() const {
  OpProbe probe{.parameters = std::vector<ParameterUse>(parameter_names().size()), .blank = placeholder(float32, 0)};
  SizeEmitter emitter;
  const Tracer nothing_runs(emitter);
  try {
    function(Arguments(*this, probe));
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the op refuses the blanks, which it has read by then
  }
  return probe;
}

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
