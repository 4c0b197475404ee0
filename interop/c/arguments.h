#pragma once

#include <topcell/detail/c_boundary.h>

#include "runtime/dispatch/op_table.h"

struct topcell_generator : topcell::Generator {
  using Generator::Generator;
};

namespace topcell::detail::c {

/// A call's arguments in the order of its parameters. It allocates nothing for a tensor or a number, and only borrows
/// the tensors, since counting their references would cost as much as all the rest.
class BoundArguments {
 public:
  /// No op has more, and no set of options.
  static constexpr size_t most_parameters = 12;

  /// `names` are the entry's parameters.
  BoundArguments(const OpEntry& entry, std::span<const std::string_view> names) : entry_(entry), names_(names) {}
  BoundArguments(const BoundArguments&) = delete;
  BoundArguments& operator=(const BoundArguments&) = delete;
  ~BoundArguments() {
    for (size_t i = 0; i < count_; ++i) {
      if (!std::holds_alternative<Tensor>(values_[i])) std::destroy_at(&values_[i]);
    }
  }

  /// Takes the next argument if it is a tensor without a name, as most are.
  bool add_if_plain_tensor(const topcell_argument& argument) {
    const bool is_plain = !argument.name && argument.kind == TOPCELL_KIND_TENSOR && argument.value.tensor;
    if (!is_plain || has_named_ || count_ != positional_ || count_ >= std::min(names_.size(), most_parameters)) {
      return false;
    }
    new (&values_[count_++]) Argument(std::in_place_type<Tensor>, *reinterpret_cast<Body*>(argument.value.tensor));
    placed_ |= 1U << positional_++;
    return true;
  }
  /// Finds the parameter of the next argument, which none before it may have had.
  size_t place(const topcell_argument& argument);
  /// Gives that parameter the argument's value.
  void set(size_t position, const topcell_argument& argument);
  [[noreturn]] void refuse(const std::string& reason) const;

  std::span<const std::string_view> names() const { return names_; }
  std::span<const Argument> values() const { return {values_, count_}; }

 private:
  Argument converted(const topcell_argument& argument, size_t position) const;

  const OpEntry& entry_;
  std::span<const std::string_view> names_;
  size_t positional_ = 0;
  uint32_t placed_ = 0;  // a bit for each parameter
  bool has_named_ = false;
  size_t count_ = 0;
  union {
    Argument values_[most_parameters];  // of which the first `count_` are alive
  };
};

}  // namespace topcell::detail::c
