#pragma once

/// \file
/// Derivatives of functions. Each takes a function of one tensor or of a list; only floating inputs are differentiated
/// by. Inside a tape they are recorded, so they can be differentiated again and are cached with the step.

#include <topcell/tensor.h>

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
/// The change of each output along `tangents`, one for each input: J v.
ValueAndProduct<Tensors> jvp(const ListFunction& function, const Tensors& inputs, const Tensors& tangents);
/// For a scalar function, the change of each input's gradient along `tangents`: H v.
ValueAndProduct<Tensors> hvp(const ListFunction& function, const Tensors& inputs, const Tensors& tangents);
/// Entry [k][i] has the shape of output k followed by that of input i.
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

}  // namespace detail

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
