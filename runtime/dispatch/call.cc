#include <fmt/args.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <topcell/op/call.h>

#include <ostream>

#include "runtime/graph/tracer.h"
#include "runtime/tensor/mapped.h"

namespace topcell {

std::ostream& operator<<(std::ostream& out, const Ints& ints) { return out << op::to_text(ints); }

namespace op {

std::string to_text(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  if (!is_placeholder(tensor)) return to_text(tensor.dtype()) + to_text(Ints(sizes_of(tensor)));
  const Tracer* tracer = thread_state.tracer;
  return tracer && tracer->find(unmapped_stack(tensor)) ? to_text(tracer->type_of(tensor))
                                                        : to_text(tensor.dtype()) + "[...]";
}

std::string to_text(const Tensors& tensors) {
  constexpr size_t most_shown = 12;
  std::string text = "[";
  for (size_t i = 0; i < std::min(tensors.size(), most_shown); ++i) text += (i ? ", " : "") + to_text(tensors[i]);
  if (tensors.size() > most_shown) text += fmt::format(", and {} more", tensors.size() - most_shown);
  return text + "]";
}

std::string to_text(const Input& input) { return to_text(*input); }

std::string to_text(const Operand& operand) {
  return operand.tensor() ? to_text(*operand.tensor()) : to_text(operand.number());
}

std::string to_text(const Integer& integer) {
  return integer.tensor() ? to_text(*integer.tensor()) : to_text(integer.number());
}

std::string to_text(const Sizes& sizes) {
  const Tensor& tensor = sizes.tensor();
  const bool readable = tensor.defined() && tensor.dtype() == int64 && tensor.rank() <= 1 && !lacks_elements(tensor);
  return readable ? to_text(values_of(tensor)) : to_text(tensor);
}

std::string to_text(const Ints& ints) { return fmt::format("[{}]", fmt::join(ints, ", ")); }

std::string to_text(const Scalar& number) {
  if (number.dtype() == boolean) return number.as<bool>() ? "true" : "false";
  return number.dtype() == int64 ? fmt::to_string(number.as<int64_t>()) : fmt::to_string(number.as<double>());
}

std::string to_text(DType dtype) { return std::string(name_of(dtype)); }

std::string to_text(Location at) {
  const std::string_view path = at.file;
  return path.empty() ? "" : fmt::format(" ({}:{})", path.substr(path.rfind('/') + 1), at.line);
}

std::string to_text(std::string_view text) { return std::string(text); }

std::string Call::text() const {
  std::string text = name_;
  for (int i = 0; i < count_; ++i) text += (i ? ", " : "(") + operands_[i].text();
  return count_ ? text + ")" : text;
}

}  // namespace op

void detail::fail_with(std::optional<ErrorKind> kind, std::string_view rule, std::initializer_list<Shown> details) {
  fmt::dynamic_format_arg_store<fmt::format_context> texts;
  for (const Shown& detail : details) texts.push_back(detail.text());
  const op::Call* call = op::Call::outermost();
  std::string message = (call ? call->text() + ": " : "") + fmt::vformat(rule, texts);
  // The caller's line comes last, unless the rule has named it.
  const std::string at = call ? op::to_text(call->location()) : "";
  if (message.find(at) == std::string::npos) message += at;
  throw Error(message, kind);
}

}  // namespace topcell
