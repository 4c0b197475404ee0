#pragma once

/// \file
/// Derivatives of functions. Each takes a function of one tensor or of a list; only floating inputs are differentiated
/// by. Inside a tape they are recorded, so they can be differentiated again and are cached with the step.

#include <topcell/detail/flattening.h>

#include <functional>
#include <string>

namespace topcell {

/// A function of one tensor.
using UnaryFunction = std::function<Tensor(const Tensor&)>;
/// A function of several.
using ListFunction = std::function<Tensors(const Tensors&)>;

/// A function's value, and the product of a derivative with a vector.
template <class T>
struct ValueAndProduct {
  T value;    ///< The function's results.
  T product;  ///< The product that was asked for.
};

/// The gradient by each input of the outputs weighted by `seeds`: vᵀ J. An output of one element needs no seed.
ValueAndProduct<Tensors> vjp(const ListFunction& function, const Tensors& inputs, const Tensors& seeds = {});
/// The change of each output along `tangents`, one for each input: J v. It runs in forward mode, and keeps no tape.
ValueAndProduct<Tensors> jvp(const ListFunction& function, const Tensors& inputs, const Tensors& tangents);
/// For a scalar function, the change of each input's gradient along `tangents`: H v.
ValueAndProduct<Tensors> hvp(const ListFunction& function, const Tensors& inputs, const Tensors& tangents);
/// Entry [k][i] has the shape of output k followed by that of input i. It is built from rows or from columns, whichever
/// are fewer, and many at a time.
std::vector<Tensors> jacobian(const ListFunction& function, const Tensors& inputs);
/// For a scalar function; entry [i][j] has the shape of input i followed by that of input j.
std::vector<Tensors> hessian(const ListFunction& function, const Tensors& inputs);

/// For `gradcheck`.
struct GradcheckOptions {
  double eps = 1e-6;   ///< The step of the differences.
  double atol = 1e-5;  ///< The absolute tolerance.
  double rtol = 1e-3;  ///< The tolerance relative to the difference quotient.
};

/// What `gradcheck` found.
struct GradcheckResult {
  /// Empty if the check passed; otherwise the first entry that differs, with both values.
  std::string mismatch;

  /// Whether the check passed.
  explicit operator bool() const { return mismatch.empty(); }
};

/// Compares the Jacobian with central differences. Floating inputs must be `float64`, and are not changed.
GradcheckResult gradcheck(const ListFunction& function, const Tensors& inputs, GradcheckOptions options = {});

/// `function(inputs)`, with less memory. The open tapes record its ops but keep only what those read from outside, and
/// the backward pass runs the ops again. The function itself is called once.
Tensors checkpoint(const ListFunction& function, const Tensors& inputs, Location at = Location::here());

namespace detail {

inline ListFunction on_lists(UnaryFunction function) {
  return [function = std::move(function)](const Tensors& inputs) { return function(inputs[0]); };
}

inline ValueAndProduct<Tensor> only(const ValueAndProduct<Tensors>& lists) {
  return {lists.value[0], lists.product[0]};
}

// Each gives what `jacobian` does.
std::vector<Tensors> forward_jacobian(const ListFunction& function, const Tensors& inputs);
std::vector<Tensors> reverse_jacobian(const ListFunction& function, const Tensors& inputs);
/// For a function that gives one number, whose shape is left out.
std::vector<Tensors> gradient_block(const ListFunction& function, const Tensors& inputs);

/// A derivative by a function's first argument, as a function of the same arguments.
template <class F, auto derive, bool gives_one_block = false>
class Derivative {
 public:
  explicit Derivative(F function) : function_(std::move(function)) {}

  template <std::convertible_to<Tensors> First, class... Rest>
    requires std::invocable<F&, Group<First>, const Rest&...>
  auto operator()(const First& first, const Rest&... rest) const {
    const auto of_first = [&](const Tensors& inputs) {
      const Tensor* next = inputs.begin();
      return flattened(function_(take_flattened<Group<First>>(next, inputs.size()), rest...));
    };
    std::vector<Tensors> blocks = derive(of_first, first);
    using Result = std::remove_cvref_t<std::invoke_result_t<F&, Group<First>, const Rest&...>>;
    if constexpr (AnyTensor<Result> || gives_one_block) {
      return unflattened<Group<First>>(blocks[0]);
    } else if constexpr (AnyTensor<First>) {
      Tensors by_output;
      for (const Tensors& block : blocks) by_output.push_back(block[0]);
      return by_output;
    } else {
      return blocks;
    }
  }

 private:
  mutable F function_;
};

}  // namespace detail

/// A function that takes what `function` does, and gives the gradient of its one number by its first argument. That is
/// a tensor or a list, and so is the gradient.
template <class F>
auto grad(F function) {
  return detail::Derivative<F, &detail::gradient_block, true>(std::move(function));
}
/// The same for the Jacobian, in forward mode, which suits few inputs. If the first argument or the result is a list,
/// so is the Jacobian. If both are, it is a list of lists, as that of `jacobian` is.
template <class F>
auto jacfwd(F function) {
  return detail::Derivative<F, &detail::forward_jacobian>(std::move(function));
}
/// The same in reverse mode, which suits few outputs.
template <class F>
auto jacrev(F function) {
  return detail::Derivative<F, &detail::reverse_jacobian>(std::move(function));
}
/// The same for the Hessian of one number.
template <class F>
auto hessian(F function) {
  return jacrev(grad(std::move(function)));
}

///@{
/// The same for a function of one tensor.
template <std::same_as<Tensor> T>
ValueAndProduct<Tensor> vjp(UnaryFunction function, const T& input, const Tensor& seed = {}) {
  return detail::only(vjp(detail::on_lists(std::move(function)), Tensors(input), Tensors(seed)));
}
template <std::same_as<Tensor> T>
ValueAndProduct<Tensor> jvp(UnaryFunction function, const T& input, const Tensor& tangent) {
  return detail::only(jvp(detail::on_lists(std::move(function)), Tensors(input), Tensors(tangent)));
}
template <std::same_as<Tensor> T>
ValueAndProduct<Tensor> hvp(UnaryFunction function, const T& input, const Tensor& tangent) {
  return detail::only(hvp(detail::on_lists(std::move(function)), Tensors(input), Tensors(tangent)));
}
template <std::same_as<Tensor> T>
Tensor jacobian(UnaryFunction function, const T& input) {
  return jacobian(detail::on_lists(std::move(function)), Tensors(input))[0][0];
}
template <std::same_as<Tensor> T>
Tensor hessian(UnaryFunction function, const T& input) {
  return hessian(detail::on_lists(std::move(function)), Tensors(input))[0][0];
}
template <std::same_as<Tensor> T>
GradcheckResult gradcheck(UnaryFunction function, const T& input, GradcheckOptions options = {}) {
  return gradcheck(detail::on_lists(std::move(function)), Tensors(input), options);
}
template <std::same_as<Tensor> T>
Tensor checkpoint(UnaryFunction function, const T& input, Location at = Location::here()) {
  return checkpoint(detail::on_lists(std::move(function)), Tensors(input), at)[0];
}
///@}

}  // namespace topcell
