#include "interop/onnx/node.h"

#include <topcell/creation.h>
#include <topcell/op/call.h>

#include <algorithm>

#include "interop/onnx/program.h"

namespace topcell::onnx {

const Tensor& Operands::operator[](size_t i) const {
  static const Tensor left_out;
  if (i >= size()) return left_out;
  if (values[i].sequence) op::fail("input {} must be a tensor, but is a sequence", i);
  return values[i].tensor;
}

Tensors Operands::tensors() const {
  Tensors all;
  for (size_t i = 0; i < size(); ++i) all.push_back((*this)[i]);
  return all;
}

Sequence& Operands::sequence(size_t i) const {
  if (i >= size() || !values[i].sequence) op::fail("input {} must be a sequence", i);
  return values[i].sequence;
}

const Attribute* NodeReader::read(std::string_view name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  read_.insert(found->first);
  if (const auto* unsupported = std::get_if<Unsupported>(&found->second)) op::fail("lacks {}", unsupported->what);
  return &found->second;
}

void NodeReader::fail_for_type(std::string_view name) { op::fail("attribute {} has the wrong type", name); }

void NodeReader::fail_for_absence(std::string_view name) { op::fail("attribute {} is missing", name); }

bool NodeReader::flag(std::string_view name, bool fallback) {
  const int64_t value = integer(name, int64_t{fallback});
  if (value != 0 && value != 1) lack(std::string(name) + "=" + op::to_text(value));
  return value != 0;
}

std::string_view NodeReader::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string value = get(name, std::string(*choices.begin()));
  const auto* chosen = std::ranges::find(choices, value);
  if (chosen != choices.end()) return *chosen;
  lack(std::string(name) + "=" + value);
  return *choices.begin();
}

void NodeReader::accept_only(std::string_view name, int64_t value) {
  const int64_t given = integer(name, value);
  if (given != value) lack(std::string(name) + "=" + op::to_text(given));
}

std::optional<DType> NodeReader::dtype(std::string_view name) {
  const int64_t number = integer(name, 0);
  if (number == 0) return {};
  const Supported<DType> found = dtype_numbered(number);
  if (const auto* dtype = std::get_if<DType>(&found)) return *dtype;
  lack(std::get<Unsupported>(found).what);
  return float32;
}

DType NodeReader::required_dtype(std::string_view name) {
  const std::optional<DType> found = dtype(name);
  if (!found) fail_for_absence(name);
  return *found;
}

std::shared_ptr<const Program> NodeReader::body(std::string_view name) {
  folds = false;
  const std::span<const Value> captured = std::span(constants_).last(node_.captured);
  return std::make_shared<const Program>(file_, *required<Subgraph>(name), captured, lacks_);
}

ListOperand NodeReader::list(std::string_view name, size_t input, int64_t input_since_opset) {
  if (opset >= input_since_opset) return {{}, input};
  if (has_input(input)) op::fail("{} is an attribute before opset {}, not an input", name, input_since_opset);
  const Ints* numbers = find<Ints>(name);
  return {numbers ? tensor(*numbers) : Tensor(), input};
}

std::string_view NodeReader::standard_op() const {
  constexpr std::string_view quantized = "com.microsoft.QLinear";
  return std::string_view(node_.op).substr(node_.op.starts_with(quantized) ? quantized.size() : 0);
}

void NodeReader::lack_unread_attributes() {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) lack("attribute " + name);
  }
}

}  // namespace topcell::onnx
