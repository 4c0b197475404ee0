#include "interop/c/arguments.h"

#include <algorithm>

namespace topcell::detail::c {
namespace {

void read_option(const Arguments& given, size_t i, bool& field) { field = given.flag(i); }
void read_option(const Arguments& given, size_t i, int64_t& field) { field = given.integer(i); }
void read_option(const Arguments& given, size_t i, std::optional<int64_t>& field) { field = given.integer(i); }
void read_option(const Arguments& given, size_t i, double& field) { field = given.real(i); }
void read_option(const Arguments& given, size_t i, Ints& field) { field = given.ints(i); }
void read_option(const Arguments& given, size_t i, std::string& field) { field = given.text(i); }

/// One text will do for a list of them, and an empty list has no kind.
void read_option(const Arguments& given, size_t i, std::vector<std::string>& field) {
  field.clear();
  if (!given.holds<Ints>(i) || !given.ints(i).empty()) field.emplace_back(given.text(i));
}

}  // namespace

void BoundArguments::refuse(const std::string& reason) const {
  reject(std::string(entry_.name) + "(" + std::string(entry_.parameters) + ") " + reason);
}

size_t BoundArguments::place(const topcell_argument& argument) {
  if (has_named_ && !argument.name) refuse("is given an argument without a name after one with");
  has_named_ = argument.name != nullptr;
  // Names are short, so this loop beats `strlen` and `memcmp`. It stops at the null, which no parameter's name has.
  const auto is_its_name = [next = argument.name](std::string_view name) {
    return std::mismatch(name.begin(), name.end(), next).first == name.end() && next[name.size()] == '\0';
  };
  const size_t position = has_named_ ? std::ranges::find_if(names_, is_its_name) - names_.begin() : positional_++;
  if (position == names_.size() || position >= most_parameters) {
    refuse(has_named_ ? "has no parameter '" + std::string(argument.name) + "'" : "is given too many arguments");
  }
  if (placed_ >> position & 1) refuse("is given '" + std::string(names_[position]) + "' twice");
  placed_ |= 1U << position;
  return position;
}

Argument BoundArguments::converted(const topcell_argument& argument, size_t position) const {
  const auto& [label, kind, count, value] = argument;
  try {
    switch (kind) {
      case TOPCELL_KIND_NONE: return {};
      // This takes no reference, and the destructor gives none back.
      case TOPCELL_KIND_TENSOR:
        return Argument(std::in_place_type<Tensor>, *reinterpret_cast<Body*>(checked(value.tensor, "the tensor")));
      case TOPCELL_KIND_TENSORS: return tensors_from(value.tensors, count, "the list");
      case TOPCELL_KIND_BOOL: return Scalar(value.integer != 0);
      case TOPCELL_KIND_INTEGER: return Scalar(value.integer);
      case TOPCELL_KIND_REAL: return Scalar(value.real);
      case TOPCELL_KIND_INTEGERS: return Ints(array(value.integers, count, "the list"));
      case TOPCELL_KIND_TEXT: return std::string(checked(value.text, "the text"));
      case TOPCELL_KIND_DTYPE: return op::to_text(dtype_from(value.integer));
      case TOPCELL_KIND_GENERATOR: reject("it takes no generator");
      case TOPCELL_KIND_TEXTS: reject("it takes no list of texts");
      default: reject(op::to_text(kind) + " is no kind");
    }
  } catch (const Failure& failure) {
    reject("argument '" + std::string(names_[position]) + "': " + failure.message);
  }
}

void BoundArguments::set(size_t position, const topcell_argument& argument) {
  while (count_ < position) std::construct_at(&values_[count_++]);
  // An earlier parameter holds `monostate`, which needs no destructor, and must do so again if this throws.
  try {
    new (&values_[position]) Argument(converted(argument, position));
  } catch (...) {
    std::construct_at(&values_[position]);
    throw;
  }
  count_ = std::max(count_, position + 1);
}

void read_options(const char* owner, std::string_view names, const topcell_argument* options, size_t count,
                  std::initializer_list<OptionField> fields) {
  const OpEntry entry{owner, names, nullptr};
  const std::vector<std::string_view> each_name = entry.parameter_names();
  BoundArguments bound(entry, each_name);
  for (const topcell_argument& option : array(options, count, "the array of arguments")) {
    const size_t position = bound.place(option);
    const OptionField& field = fields.begin()[position];
    const auto* texts = std::get_if<std::vector<std::string>*>(&field);
    if (texts && option.kind == TOPCELL_KIND_TEXTS) {
      **texts = texts_from(option.value.texts, option.count, "the list of texts");
    } else if (option.kind != TOPCELL_KIND_NONE) {
      bound.set(position, option);
      std::visit([&](auto* target) { read_option(Arguments(entry, bound.values()), position, *target); }, field);
    }
  }
}

}  // namespace topcell::detail::c
