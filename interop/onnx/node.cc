#include "interop/onnx/node.h"

#include <topcell/creation.h>
#include <topcell/op/call.h>

#include <algorithm>

namespace topcell::onnx {

const File::Attribute* NodeReader::read(std::string_view name) {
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

void NodeReader::accept_only(std::string_view name, int64_t value, std::optional<int64_t> fallback) {
  const int64_t given = integer(name, fallback.value_or(value));
  if (given != value) lack(std::string(name) + "=" + op::to_text(given));
}

ListOperand NodeReader::list(std::string_view name, size_t input, int64_t input_since_opset) {
  if (opset >= input_since_opset) return {{}, input};
  if (has_input(input)) op::fail("{} is an attribute before opset {}, not an input", name, input_since_opset);
  const Ints* numbers = find<Ints>(name);
  return {numbers ? tensor(*numbers) : Tensor(), input};
}

void NodeReader::lack_unread_attributes() {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) lack("attribute " + name);
  }
}

}  // namespace topcell::onnx
