#pragma once

// The one way into an op of the table. Its C++ function names it, lists its arguments once, and gives its body:
//
//   Tensor sum(Input input, const Ints& dims, bool keepdim) {
//     return public_op("sum", input, dims).with(keepdim).run([&] { ... });
//   }
//
// The arguments are in the order of the op's parameters in the table. Messages show those before `with`, and an
// `OpOverride` gets them all. If one is a half, the body may run on `float32` instead: see Note [Narrow dtypes].

#include <tuple>

#include "runtime/dispatch/dtype_rules.h"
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
    const auto dtypes_of = [](const auto&... arguments) { return (dtypes_in(arguments) | ... | 0U); };
    const DTypeSet given = std::apply(dtypes_of, shown) | std::apply(dtypes_of, others);
    if (is_overridden(scope) || ((given & (half_dtypes | complex_dtypes)) && must_widen(name, given))) [[unlikely]] {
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
