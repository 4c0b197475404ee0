#pragma once

/// \file
/// For authors of ops.
/// An op is a struct, whose data members are its attributes:
/// - `name`: a `static constexpr const char*`
/// - `infer`: the shape rule, `TensorType infer(Shaped a, Values b, ...) const`. Left out: one input, unchanged
/// - `compute`: `void compute(Tensor& out, const Tensor& a, ...) const` fills a new contiguous result; or
/// - `produce`: `Tensor produce(const TensorType& type, const Tensor& a, ...) const` makes its own, such as a view
/// - `gradient`: `void gradient(GradBuilder& g, const Tensor& dy, Value a, ...) const`; or
/// - `differentiable`: `static constexpr bool differentiable = false`, if its results are never tracked
///
/// and optionally
/// - `keeps`: for each input, what its gradient reads: `std::array keeps{input(1), result}`. The last entry serves the
///   rest. Left out: everything. `Values` inputs are always kept
/// - `values`: a value rule for small integer results, `void values(SizeVector& out, Values a, ...) const`
/// - `attributes`: names the data members: `void attributes(Fields& f) { f("dim", dim); }`
/// - `takes_strided`: `compute` gets the inputs as they are, not contiguous
/// - `takes_any_dtype`: `compute` gets every dtype as it is. Otherwise `float16` and `bfloat16` come as `float32`,
///   `int8` and `int16` as `int32`, the results are converted back, and complex inputs are refused
/// - `takes_half`, `takes_complex`: the same for just those dtypes
/// - `has_effect`: no pass may drop, merge or move it
/// - `batch`: its rule under `vmap`, `Batched batch(const Batch& b) const`. Left out: it is mapped by a loop
/// - `linear_in`: one or two sets of inputs in which it is linear, so that forward mode calls the op itself on their
///   tangents: `std::array linear_in{input(0), input(1)}` for a product. Left out: its gradient rule is transposed
///
/// An op with any number of inputs ends `infer` with a `ShapedList`; `compute` and `produce` then take `Inputs`, and
/// `gradient` takes `g` and `dy` alone. An op with several results has `int result_count() const`; `infer` and
/// `compute` then take a span of them first, `produce` takes the spans of tensors and types, and `gradient` takes `g`
/// alone.

#include <topcell/detail/op_traits.h>

namespace topcell::op {

/// The elements of a result that `compute` is filling.
template <Element T>
T* mutable_data(Tensor& result) {
  return const_cast<T*>(result.data<T>());
}

/// Runs `op` on a list of inputs, and gives a `Tensor`, or `Tensors` if it has several results.
template <class Op>
auto call(const Op& op, Inputs inputs) {
  const auto attributes = detail::op_traits::encode(op);
  if constexpr (detail::op_traits::HasSeveralResults<Op>) {
    detail::PoolVector<Tensor> results(op.result_count());
    detail::execute({&detail::definition<Op>, attributes.data()}, inputs, results);
    return Tensors(std::move(results));
  } else {
    Tensor only;
    detail::execute({&detail::definition<Op>, attributes.data()}, inputs, {&only, 1});
    return only;
  }
}

/// The same on a list of tensors.
template <class Op>
auto call(const Op& op, const Tensors& inputs) {
  detail::PoolVector<const Tensor*> pointers;
  pointers.reserve(inputs.size());
  for (const Tensor& tensor : inputs) pointers.push_back(&tensor);
  return call(op, Inputs(pointers));
}

/// The same on tensors one by one.
template <class Op, detail::TensorLike... T>
auto call(const Op& op, const T&... inputs) {
  const std::array<const Tensor*, sizeof...(T)> pointers{&static_cast<const Tensor&>(inputs)...};
  return call(op, Inputs(pointers));
}

}  // namespace topcell::op
