#pragma once

/// \file
/// Replaces an op, by name, for a scope. Tapes and cells see the ops that the replacement calls.

#include <topcell/random.h>

#include <functional>
#include <memory>

namespace topcell {
namespace detail {
struct OpCallState;
struct OverrideLink;
}  // namespace detail

/// One call of an op. Its parameters have the names that a graph's text gives them, which are PyTorch's.
/// Each reader throws if the op has no such parameter, or the argument is left out or of another kind.
class OpCall {
 public:
  /// The op's.
  std::string_view name() const;
  /// Their names, in order.
  std::vector<std::string_view> parameters() const;
  /// False for an argument that was left out and has no default value, as a bias may be.
  bool has(std::string_view parameter) const;
  /// Whether the argument is one tensor. A shape is: an `int64` one, which `ints` reads too.
  bool is_tensor(std::string_view parameter) const;

  /// One tensor.
  Tensor tensor(std::string_view parameter) const;
  /// A list of tensors.
  Tensors tensors(std::string_view parameter) const;
  /// A tensor or a number. It refers to this call.
  Operand operand(std::string_view parameter) const;
  /// A number or a flag.
  Scalar number(std::string_view parameter) const;
  /// A shape or dimensions.
  Ints ints(std::string_view parameter) const;
  /// An equation, or the name of a mode or a dtype.
  std::string text(std::string_view parameter) const;
  /// The generator that a random op was given.
  std::optional<Generator> generator() const;

  ///@{
  /// The same call with one argument changed.
  [[nodiscard]] OpCall with(std::string_view parameter, Operand tensor_or_number) const;
  [[nodiscard]] OpCall with_tensors(std::string_view parameter, const Tensors& tensors) const;
  [[nodiscard]] OpCall with_ints(std::string_view parameter, const Ints& ints) const;
  [[nodiscard]] OpCall with_text(std::string_view parameter, std::string_view text) const;
  ///@}

  /// Inside an override, runs what the op was before it: an outer override, or the op itself.
  Tensors original() const;

  /// \private
  explicit OpCall(std::shared_ptr<const detail::OpCallState> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<const detail::OpCallState> state_;
};

/// While it lives, `function` answers this thread's calls of `op`, by the program and by its layers. It does not reach
/// the inside of another op, a backward pass or an optimizer. Within `function`, only the overrides that were opened
/// before this one apply, so the op itself may be called there.
class OpOverride {
 public:
  /// Gives the op's results.
  using Function = std::function<Tensors(const OpCall&)>;

  /// Throws if no op has this name.
  [[nodiscard]] OpOverride(std::string_view op, Function function);
  OpOverride(const OpOverride&) = delete;
  OpOverride& operator=(const OpOverride&) = delete;
  ~OpOverride();

 private:
  std::unique_ptr<detail::OverrideLink> link_;
};

}  // namespace topcell
