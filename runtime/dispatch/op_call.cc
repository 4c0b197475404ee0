#include "runtime/dispatch/audit.h"
#include "runtime/dispatch/overrides.h"

namespace topcell {
namespace detail {

/// The arguments that were given, for messages.
std::string to_text(const OpCallState& call) {
  std::string text;
  const auto append = [&]<class T>(const T& value) {
    if constexpr (!std::same_as<T, std::monostate>) text += (text.empty() ? "" : ", ") + op::to_text(value);
  };
  for (const Argument& argument : call.arguments) std::visit(append, argument);
  return text;
}

}  // namespace detail
namespace {

Arguments arguments_of(const detail::OpCallState& call) { return {*call.op, call.arguments, &call.unlisted}; }

OpCall with_argument(detail::OpCallState call, std::string_view parameter, Argument argument) {
  const size_t position = call.op->position_of(parameter);
  call.arguments.resize(std::max(call.arguments.size(), position + 1));
  call.arguments[position] = std::move(argument);
  return OpCall(std::make_shared<const detail::OpCallState>(std::move(call)));
}

}  // namespace

std::string_view OpCall::name() const { return state_->op->name; }

std::vector<std::string_view> OpCall::parameters() const { return state_->op->parameter_names(); }

bool OpCall::has(std::string_view parameter) const {
  return arguments_of(*state_).has(state_->op->position_of(parameter));
}

bool OpCall::is_tensor(std::string_view parameter) const {
  return arguments_of(*state_).holds<Tensor>(state_->op->position_of(parameter));
}

Tensor OpCall::tensor(std::string_view parameter) const {
  return arguments_of(*state_).tensor(state_->op->position_of(parameter));
}

Tensors OpCall::tensors(std::string_view parameter) const {
  return arguments_of(*state_).tensors(state_->op->position_of(parameter));
}

Operand OpCall::operand(std::string_view parameter) const {
  return arguments_of(*state_).operand(state_->op->position_of(parameter));
}

Scalar OpCall::number(std::string_view parameter) const {
  return arguments_of(*state_).number(state_->op->position_of(parameter));
}

Ints OpCall::ints(std::string_view parameter) const {
  if (is_tensor(parameter) && tensor(parameter).dtype() == int64) return tensor(parameter).to_vector<int64_t>();
  return arguments_of(*state_).ints(state_->op->position_of(parameter));
}

std::string OpCall::text(std::string_view parameter) const {
  return std::string(arguments_of(*state_).text(state_->op->position_of(parameter)));
}

std::optional<Generator> OpCall::generator() const { return state_->unlisted.generator; }

OpCall OpCall::with(std::string_view parameter, Operand tensor_or_number) const {
  const Tensor* given = tensor_or_number.tensor();
  if (!given) return with_argument(*state_, parameter, tensor_or_number.number());
  return with_argument(*state_, parameter, given->defined() ? *given : Argument());
}

OpCall OpCall::with_tensors(std::string_view parameter, const Tensors& tensors) const {
  return with_argument(*state_, parameter, tensors);
}

OpCall OpCall::with_ints(std::string_view parameter, const Ints& ints) const {
  return with_argument(*state_, parameter, ints);
}

OpCall OpCall::with_text(std::string_view parameter, std::string_view text) const {
  return with_argument(*state_, parameter, std::string(text));
}

Tensors OpCall::original() const {
  const op::TransparentCall call(state_->op->name, state_->at, *state_);
  // The original op has its own gradient, whatever the override has read on the host before. So the audit does not
  // follow it, and takes its results as new sources.
  Audit* audit = thread_state.audit;
  const Unaudited unaudited;
  Tensors results = state_->op->function(arguments_of(*state_));
  for (size_t k = 0; audit && k < results.size(); ++k) audit->add_source(results[k]);
  return results;
}

}  // namespace topcell
