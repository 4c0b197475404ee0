#pragma once

// How a call gets to its `OpOverride`.

#include <topcell/ops/order.h>
#include <topcell/override.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/modes/observer.h"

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

/// The latest override that is open on this thread for the op of this name, or null.
const detail::OverrideLink* find_override(std::string_view op);

inline bool is_overridden(const op::Call& scope) {
  return thread_state.overrides && !scope.is_internal() && find_override(scope.name());
}

/// Gathers a C++ caller's arguments as the table has them. It gives them to the override, or else to `call_widened`.
class Redirection {
 public:
  explicit Redirection(const op::Call& scope) : scope_(scope) {}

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
  void add(const Unlisted& unlisted) { unlisted_ = unlisted; }
  template <class T>
    requires std::is_arithmetic_v<T>
  void add(T number) {
    add(Scalar(number));
  }
  void add(Location /*at*/) {}
  /// An argument that takes work to make may be given as the function that makes it.
  void add(const std::invocable auto& make) { add(make()); }
  template <class T>
  void add(const std::optional<T>& value) {
    if (value) return add(*value);
    add(Tensor());
  }

  /// Makes the call. `Result` is what the op's C++ function gives.
  template <class Result>
  Result result() {
    if constexpr (std::same_as<Result, Tensor>) {
      return only_result();
    } else if constexpr (std::same_as<Result, ValuesAndIndices>) {
      return values_and_indices();
    } else {
      static_assert(std::same_as<Result, Tensors> || std::is_void_v<Result>);
      return static_cast<Result>(results());
    }
  }

 private:
  Tensors results();
  Tensors results_of_override() const;
  Tensor only_result();
  ValuesAndIndices values_and_indices();

  const op::Call& scope_;
  detail::PoolVector<Argument> arguments_;
  Unlisted unlisted_;
};

}  // namespace topcell
