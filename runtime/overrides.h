#pragma once

// How an op gets to its `OpOverride`. Each op of the table begins:
//
//   const Call scope("softmax", input, dim);
//   if (is_overridden(scope)) return redirect(scope, input, dim);

#include <topcell/override.h>

#include "runtime/observer.h"
#include "runtime/op_table.h"

namespace topcell {
namespace detail {

struct OverrideLink {
  const OpEntry* op;
  std::shared_ptr<const OpOverride::Function> function;
  OverrideLink* outer;
};

struct OpCallState {
  const OpEntry* op;
  Location at;
  std::vector<Argument> arguments = {};
  Unlisted unlisted = {};
};

}  // namespace detail

/// The latest that is open on this thread for the op of this name, or null.
const detail::OverrideLink* find_override(std::string_view op);

inline bool is_overridden(const op::Call& scope) {
  return thread_state.overrides && !scope.is_internal() && find_override(scope.name());
}

/// Gathers a C++ caller's arguments as the table has them, and gives them to the override.
class Redirection {
 public:
  explicit Redirection(const op::Call& scope);

  void add(const Argument& argument);
  void add(const Tensor& tensor);
  void add(const Tensors& tensors);
  void add(const Operand& operand);
  void add(const Integer& integer);
  void add(const Ints& ints);
  void add(Scalar number);
  void add(std::string_view text);
  void add(const char* text) { add(std::string_view(text)); }
  void add(const Input& input) { add(*input); }
  void add(const Sizes& sizes) { add(sizes.tensor()); }
  void add(DType dtype) { add(name_of(dtype)); }
  void add(const Unlisted& unlisted) { call_->unlisted = unlisted; }
  template <class T>
    requires std::is_arithmetic_v<T>
  void add(T number) {
    add(Scalar(number));
  }
  template <class T>
  void add(const std::optional<T>& value) {
    value ? add(*value) : add(Tensor());
  }

  Tensors results() const;
  Tensor only_result() const;

 private:
  std::shared_ptr<detail::OpCallState> call_;
};

/// What the override gives for these arguments, which are in the order of the op's parameters in the table.
template <class Result = Tensor, class... Given>
[[gnu::cold, gnu::noinline]] Result redirect(const op::Call& scope, const Given&... given) {
  Redirection redirection(scope);
  (redirection.add(given), ...);
  if constexpr (std::same_as<Result, Tensor>) {
    return redirection.only_result();
  } else {
    return redirection.results();
  }
}

}  // namespace topcell
