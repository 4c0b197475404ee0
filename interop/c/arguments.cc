#include "interop/c/arguments.h"

#include <algorithm>

namespace topcell::c {
namespace {

Argument converted(const topcell_argument& argument, std::string_view name) {
  const auto& [label, kind, count, value] = argument;
  try {
    switch (kind) {
      case TOPCELL_KIND_NONE: return {};
      case TOPCELL_KIND_TENSOR: return tensor_from(value.tensor, "the tensor");
      case TOPCELL_KIND_TENSORS: return tensors_from(value.tensors, count, "the list");
      case TOPCELL_KIND_BOOL: return Scalar(value.integer != 0);
      case TOPCELL_KIND_INTEGER: return Scalar(value.integer);
      case TOPCELL_KIND_REAL: return Scalar(value.real);
      case TOPCELL_KIND_INTEGERS: return Ints(array(value.integers, count, "the list"));
      case TOPCELL_KIND_TEXT: return std::string(checked(value.text, "the text"));
      case TOPCELL_KIND_DTYPE: return op::to_text(dtype_from(value.integer));
      default: reject(op::to_text(kind) + " is no kind");
    }
  } catch (const Failure& failure) {
    reject("argument '" + std::string(name) + "': " + failure.message);
  }
}

}  // namespace

detail::PoolVector<Argument> bind_arguments(const OpEntry& entry, std::span<const std::string_view> names,
                                            const topcell_argument* arguments, size_t count) {
  const auto refuse = [&](const std::string& reason) {
    reject(std::string(entry.name) + "(" + std::string(entry.parameters) + ") " + reason);
  };
  detail::PoolVector<Argument> bound(names.size());
  uint64_t seen = 0;
  bool named = false;
  for (size_t i = 0; const topcell_argument& argument : array(arguments, count, "the array of arguments")) {
    if (named && !argument.name) refuse("is given an argument without a name after one with");
    named = argument.name != nullptr;
    const size_t position = named ? std::ranges::find(names, std::string_view(argument.name)) - names.begin() : i++;
    if (position == names.size()) {
      refuse(named ? "has no parameter '" + std::string(argument.name) + "'" : "is given too many arguments");
    }
    if (seen >> position & 1) refuse("is given '" + std::string(names[position]) + "' twice");
    seen |= uint64_t{1} << position;
    bound[position] = converted(argument, names[position]);
  }
  return bound;
}

}  // namespace topcell::c
