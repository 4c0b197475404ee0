#pragma once

// The one way into an op of the table. Its C++ function names it, lists its arguments once, and gives its body:
//
//   Tensor sum(Input input, const Ints& dims, bool keepdim) {
//     return public_op("sum", input, dims).with(keepdim).run([&] { ... });
//   }
//
// The arguments are in the order of the op's parameters in the table. Messages show those before `with`, and an
// `OpOverride` gets them all.

#include <tuple>

#include "runtime/dispatch/overrides.h"

namespace topcell {

/// It refers to the arguments, so it must be run in the expression that makes it.
template <class Shown, class Others = std::tuple<>>
struct PublicOp {
  const char* name;
  Shown shown;
  Others others = {};

  template <class... Arguments>
  auto with(const Arguments&... arguments) const {
    return PublicOp<Shown, std::tuple<const Arguments&...>>{name, shown, {arguments...}};
  }

  /// Opens the op's `Call`, and gives what `body` does, or else what the override does.
  template <class Body>
  [[gnu::always_inline]] auto run(const Body& body) const {
    const op::Call scope = std::apply([&](const auto&... operands) { return op::Call(name, operands...); }, shown);
    if (thread_state.overrides && !scope.is_internal() && find_override(name)) [[unlikely]] {
      return redirect<decltype(body())>(scope, shown, others);
    }
    return body();
  }

 private:
  template <class Result>
  [[gnu::cold, gnu::noinline]] static Result redirect(const op::Call& scope, Shown shown, Others others) {
    Redirection redirection(scope);
    const auto add_all = [&](const auto&... arguments) { (redirection.add(arguments), ...); };
    std::apply(add_all, shown);
    std::apply(add_all, others);
    return redirection.result<Result>();
  }
};

/// Takes what an `op::Call` does.
template <class... Arguments>
PublicOp<std::tuple<const Arguments&...>> public_op(const char* name, const Arguments&... arguments) {
  return {name, {arguments...}};
}

}  // namespace topcell
