#pragma once

/// \file
/// A host's own tensor type, with Topcell behind it.
/// ```
///   template <>
///   struct topcell::Adapter<Host> {
///     static const Tensor& to_tensor(const Host& host);  // or by value; each time the same tensor, for tapes
///     static Host from_tensor(Tensor tensor);
///   };
/// ```
/// Then a `Host` passes wherever a `Tensor` does. The ops below give it back, and `lift` does so for any other.
/// `topcell.h` leaves this header out, since an op with overloads can no longer be passed by its name alone.

#include <topcell/lift.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/order.h>
#include <topcell/ops/products.h>
#include <topcell/ops/sums.h>

namespace topcell {

/// `ValuesAndIndices` in a host's type.
template <class Host>
struct HostValuesAndIndices {
  Host values;   ///< The picked elements.
  Host indices;  ///< Their positions.
};

/// `lift`, for ops with several results.
template <AnyTensor Host, std::same_as<Tensors> List>
std::vector<Host> lift(const List& results) {
  std::vector<Host> lifted;
  lifted.reserve(results.size());
  for (const Tensor& result : results) lifted.push_back(lift<Host>(result));
  return lifted;
}

/// `lift`, for ops that pick elements.
template <AnyTensor Host>
HostValuesAndIndices<Host> lift(const ValuesAndIndices& picked) {
  return {lift<Host>(picked.values), lift<Host>(picked.indices)};
}

/// The host's type only when both operands have it.
template <HostTensor Host>
Host matmul(const Host& input, const Host& other, Location at = Location::here()) {
  return lift<Host>(matmul(Input(input, at), other));
}

///@{
/// The op of this name, in the host's type.
template <HostTensor Host>
Host operator~(const Host& input) {
  return lift<Host>(bitwise_not(Input(input, Location{})));
}

template <HostTensor Host>
Host abs(const Host& input, Location at = Location::here()) {
  return lift<Host>(abs(Input(input, at)));
}

template <HostTensor Host>
Host round(const Host& input, Location at = Location::here()) {
  return lift<Host>(round(Input(input, at)));
}

template <HostTensor Host>
Host round(const Host& input, int64_t decimals, Location at = Location::here()) {
  return lift<Host>(round(Input(input, at), decimals));
}

template <HostTensor Host>
Host max(const Host& input, Location at = Location::here()) {
  return lift<Host>(max(Input(input, at)));
}

template <HostTensor Host>
Host min(const Host& input, Location at = Location::here()) {
  return lift<Host>(min(Input(input, at)));
}

template <HostTensor Host>
HostValuesAndIndices<Host> max(const Host& input, detail::AnyInt dim, bool keepdim = false,
                               Location at = Location::here()) {
  return lift<Host>(max(Input(input, at), dim, keepdim));
}

template <HostTensor Host>
HostValuesAndIndices<Host> min(const Host& input, detail::AnyInt dim, bool keepdim = false,
                               Location at = Location::here()) {
  return lift<Host>(min(Input(input, at), dim, keepdim));
}

template <HostTensor Host>
Host sum(const Host& input, const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) {
  return lift<Host>(sum(Input(input, at), dims, keepdim));
}
///@}

namespace detail {

/// The first that is a host's type, or else `Tensor`.
template <class... T>
struct FirstHost : std::type_identity<Tensor> {};
template <class First, class... Rest>
struct FirstHost<First, Rest...>
    : std::conditional_t<HostTensor<First>, std::type_identity<First>, FirstHost<Rest...>> {};

template <class List>
concept TensorList = !AnyTensor<List> && AnyTensor<ElementOf<List>>;

/// `combine(combine(tensors[0], tensors[1]), tensors[2])`, and so on.
Tensor fold(const char* name, Tensor (*combine)(Operand, Operand), const Tensors& tensors, Location at);

}  // namespace detail

///@{
/// Of several tensors, element by element: `maximum`, `minimum` or `add`, from left to right. Each gives the host's
/// type when any argument has it.
template <AnyTensor... T>
  requires(sizeof...(T) > 1)
typename detail::FirstHost<T...>::type max(const T&... tensors) {
  return lift<typename detail::FirstHost<T...>::type>(detail::fold("max", maximum, {Tensor(tensors)...}, {}));
}

template <AnyTensor... T>
  requires(sizeof...(T) > 1)
typename detail::FirstHost<T...>::type min(const T&... tensors) {
  return lift<typename detail::FirstHost<T...>::type>(detail::fold("min", minimum, {Tensor(tensors)...}, {}));
}

template <AnyTensor... T>
  requires(sizeof...(T) > 1)
typename detail::FirstHost<T...>::type sum(const T&... tensors) {
  return lift<typename detail::FirstHost<T...>::type>(detail::fold("sum", add, {Tensor(tensors)...}, {}));
}
///@}

///@{
/// The same for a list.
template <detail::TensorList List>
detail::ElementOf<List> max(const List& tensors, Location at = Location::here()) {
  return lift<detail::ElementOf<List>>(detail::fold("max", maximum, tensors, at));
}

template <detail::TensorList List>
detail::ElementOf<List> min(const List& tensors, Location at = Location::here()) {
  return lift<detail::ElementOf<List>>(detail::fold("min", minimum, tensors, at));
}

template <detail::TensorList List>
detail::ElementOf<List> sum(const List& tensors, Location at = Location::here()) {
  return lift<detail::ElementOf<List>>(detail::fold("sum", add, tensors, at));
}
///@}

}  // namespace topcell

// A host's type lives in another namespace, where `~host` would not find it.
using topcell::operator~;
