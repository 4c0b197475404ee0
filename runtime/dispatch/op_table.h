#pragma once

// The one table of ops by name, for `topcell replay` and for any other caller that is not C++.

#include <topcell/op.h>
#include <topcell/random.h>

#include <optional>
#include <unordered_set>
#include <variant>

namespace topcell {

/// An argument as such a caller has it. `monostate` is one that was left out.
using Argument = std::variant<std::monostate, Tensor, Tensors, Scalar, Ints, std::string>;

struct OpEntry;

/// How an op reads one of its parameters.
struct ParameterUse {
  /// The kinds of argument, as bits.
  enum Kind : uint8_t { tensor = 1, tensors = 2, flag = 4, integer = 8, real = 16, ints = 32, text = 64, dtype = 128 };
  /// A `Scalar` has no kind of its own, since it depends on the reader which numbers will do.
  template <class T>
  static constexpr unsigned kind_of = std::same_as<T, Tensor>        ? tensor
                                      : std::same_as<T, Ints>        ? ints
                                      : std::same_as<T, std::string> ? text
                                                                     : Kind();

  unsigned kinds = 0;
  /// Empty if the argument must be given, and `monostate` if leaving it out has a meaning of its own.
  std::optional<Argument> fallback = {};
  /// Whether a tensor stands here for its elements, and not for sizes or a bound.
  bool is_operand = false;
};

/// What an op's entry says of itself, by the way in which it reads its arguments.
struct OpProbe {
  std::vector<ParameterUse> parameters;
  bool draws = false;
  Tensor blank = {};  // the tensor that the entry is given wherever it asks for one
};

/// What a C++ caller can give an op and the table has no parameter for. It gets here by way of an `OpOverride`.
struct Unlisted {
  std::optional<Generator> generator = {};
  bool writes_statistics = false;
};

/// The arguments of one call, in the order of the op's parameters. Each reader fails, naming the parameter, if the
/// argument is of another kind, or is left out and has no default.
class Arguments {
 public:
  Arguments(const OpEntry& entry, std::span<const Argument> arguments, const Unlisted* unlisted = nullptr)
      : entry_(entry), arguments_(arguments), unlisted_(unlisted) {}
  /// Every argument seems to be given, and each reader notes in `probe` what it would have taken.
  Arguments(const OpEntry& entry, OpProbe& probe) : entry_(entry), probe_(&probe) {}

  bool has(size_t i) const { return i < arguments_.size() ? arguments_[i].index() != 0 : probe_ && note_optional(i); }
  template <class T>
  bool holds(size_t i) const {
    if (i < arguments_.size()) return std::holds_alternative<T>(arguments_[i]);
    if (probe_) note(i, ParameterUse::kind_of<T>);
    return false;
  }

  const Tensor& tensor(size_t i) const;
  /// Undefined if left out.
  Tensor optional_tensor(size_t i) const { return has(i) ? tensor(i) : Tensor(); }
  Tensors tensors(size_t i) const;
  Operand operand(size_t i, std::optional<Scalar> fallback = {}) const;
  Scalar number(size_t i, std::optional<Scalar> fallback = {}) const;
  double real(size_t i, std::optional<double> fallback = {}) const;
  int64_t integer(size_t i, std::optional<int64_t> fallback = {}) const;
  /// An integer that may also be an `int64` tensor.
  Integer index(size_t i, std::optional<int64_t> fallback = {}) const;
  bool flag(size_t i, bool fallback = false) const;
  /// A list or one integer.
  Ints ints(size_t i) const;
  Ints ints(size_t i, const Ints& fallback) const;
  /// The same, or an `int64` tensor.
  Sizes sizes(size_t i) const;
  std::string_view text(size_t i, std::optional<std::string_view> fallback = {}) const;
  DType dtype(size_t i) const;
  std::optional<Generator> generator() const;
  bool writes_statistics() const { return unlisted_ && unlisted_->writes_statistics; }

 private:
  template <class T>
  const T& get(size_t i, const char* kind) const;
  [[noreturn]] void refuse(size_t i, const char* kind) const;

  // These are for a probe alone.
  ParameterUse& note(size_t i, unsigned kinds) const;
  bool note_optional(size_t i) const;
  template <class T>
  T probed(size_t i, unsigned kinds, const std::optional<T>& fallback, T blank) const;

  const OpEntry& entry_;
  std::span<const Argument> arguments_;
  const Unlisted* unlisted_ = nullptr;
  OpProbe* probe_ = nullptr;
};

struct OpEntry {
  const char* name;
  std::string_view parameters;  // as in PyTorch, separated by ", "
  Tensors (*function)(const Arguments&);

  std::vector<std::string_view> parameter_names() const;
  /// Fails if the op has no such parameter.
  size_t position_of(std::string_view parameter) const;
  Tensors call(std::span<const Argument> arguments) const;
  /// Learns the op's signature, and runs nothing.
  OpProbe probe() const;
};

/// The public ops of one source file, and the primitives that it defines.
struct OpFamily {
  std::vector<OpEntry> ops;
  std::vector<const detail::Definition*> primitives;
};

/// Every op and every primitive, each sorted by name.
struct OpTable : OpFamily {
  explicit OpTable(std::span<OpFamily (*const)()> families);

  std::unordered_set<const detail::Definition*> built_in;
};

/// `ops/` defines this.
const OpTable& op_table();
/// Null if there is none of that name.
const OpEntry* find_op(std::string_view name);
const detail::Definition* find_primitive(std::string_view name);
/// Whether it is one of the table's primitives. Nothing is assumed of the kernel or the rule of any other op.
bool is_built_in(const detail::Definition& definition);

template <class... Ops>
std::vector<const detail::Definition*> primitives() {
  return {&detail::definition<Ops>...};
}

template <Tensor (*Function)(Input)>
OpEntry unary_entry(const char* name) {
  return {name, "input", [](const Arguments& a) -> Tensors { return Function(a.tensor(0)); }};
}

template <Tensor (*Function)(Operand, Operand)>
OpEntry binary_entry(const char* name) {
  return {name, "input, other", [](const Arguments& a) -> Tensors { return Function(a.operand(0), a.operand(1)); }};
}

template <Tensor (*Function)(Input, const Ints&, bool)>
OpEntry reduction_entry(const char* name) {
  return {name, "input, dim, keepdim",
          [](const Arguments& a) -> Tensors { return Function(a.tensor(0), a.ints(1, {}), a.flag(2)); }};
}

}  // namespace topcell
