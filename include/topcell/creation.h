#pragma once

/// \file
/// New tensors. Making one is no op: a tape takes it as a constant, and it may be written.

#include <topcell/tensor.h>

#include <optional>

namespace topcell {

/// For the functions that make a tensor.
struct TensorOptions {
  /// If left out: the default dtype, or whatever the function says.
  std::optional<DType> dtype = {};
};

/// A 0-d tensor: `boolean`, `int64` or of the default dtype, as the number is.
Tensor scalar(Scalar value, TensorOptions options = {});
/// A tensor of one value, with a dtype as for `scalar`.
Tensor full(const Sizes& shape, Scalar value, TensorOptions options = {});
/// A tensor of zeros.
Tensor zeros(const Sizes& shape, TensorOptions options = {});
/// A tensor of ones.
Tensor ones(const Sizes& shape, TensorOptions options = {});
/// `full`, with the shape and the dtype of `input`.
Tensor full_like(Input input, Scalar value, TensorOptions options = {});
/// The same for `zeros`.
Tensor zeros_like(Input input, TensorOptions options = {});
/// The same for `ones`.
Tensor ones_like(Input input, TensorOptions options = {});

///@{
/// From `start`, or 0, in steps of `step`, or 1, to just before `end`: `int64` if all are integers, and otherwise of
/// the default dtype. Each is a number or a 0-d tensor, such as `size_of` gives.
Tensor arange(Operand end, TensorOptions options = {});
Tensor arange(Operand start, Operand end, TensorOptions options = {});
Tensor arange(Operand start, Operand end, Operand step, TensorOptions options = {});
///@}
/// `steps` evenly spaced numbers, of which the first is `start` and the last is `end`.
Tensor linspace(Operand start, Operand end, Integer steps, TensorOptions options = {});
///@{
/// Ones on the diagonal and zeros elsewhere, in `n` rows and `m`, or `n`, columns.
Tensor eye(Integer n, TensorOptions options = {});
Tensor eye(Integer n, Integer m, TensorOptions options = {});
///@}

/// A copy of `count` row-major elements of `dtype`, which must be as many as `shape` holds.
Tensor from_memory(const void* elements, int64_t count, DType dtype, const Ints& shape, TensorOptions options = {},
                   Location at = Location::here());

/// A copy of a range, in `shape`. It keeps its C++ type.
template <class Range>
  requires Element<detail::ElementOf<Range>>
Tensor tensor(const Range& elements, const Ints& shape, TensorOptions options = {}, Location at = Location::here()) {
  using T = detail::ElementOf<Range>;
  if constexpr (requires { std::data(elements); }) {
    return from_memory(std::data(elements), std::ssize(elements), dtype_of<T>, shape, options, at);
  } else {
    detail::PoolVector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> copied;
    for (const T element : elements) copied.push_back(element);
    return from_memory(copied.data(), std::ssize(copied), dtype_of<T>, shape, options, at);
  }
}

/// A 1-d copy of a range.
template <class Range>
  requires Element<detail::ElementOf<Range>>
Tensor tensor(const Range& elements, TensorOptions options = {}, Location at = Location::here()) {
  return tensor(elements, Ints(std::ranges::distance(elements)), options, at);
}

namespace detail {

/// A number, or braces around more of these.
struct Nested {
  template <class T>
    requires std::is_arithmetic_v<T>
  Nested(T number) : number(number), is_list(false) {}
  Nested(std::initializer_list<Nested> items) : items(items) {}

  Scalar number = false;
  std::vector<Nested> items;
  bool is_list = true;
};

}  // namespace detail

/// A tensor from nested braces, with a dtype as for `scalar`: `tensor({{1.0, 2.0}, {3.0, 4.0}})` is `float32[2, 2]`.
Tensor tensor(const detail::Nested& values, TensorOptions options = {}, Location at = Location::here());

///@{
/// The same with the dtype alone in place of the options: `zeros({2, 3}, float64)`.
Tensor scalar(Scalar value, detail::BareDType auto dtype) { return scalar(value, {.dtype = dtype}); }
Tensor full(const Sizes& shape, Scalar value, detail::BareDType auto dtype) {
  return full(shape, value, {.dtype = dtype});
}
Tensor zeros(const Sizes& shape, detail::BareDType auto dtype) { return zeros(shape, {.dtype = dtype}); }
Tensor ones(const Sizes& shape, detail::BareDType auto dtype) { return ones(shape, {.dtype = dtype}); }
Tensor full_like(Input input, Scalar value, detail::BareDType auto dtype) {
  return full_like(input, value, {.dtype = dtype});
}
Tensor zeros_like(Input input, detail::BareDType auto dtype) { return zeros_like(input, {.dtype = dtype}); }
Tensor ones_like(Input input, detail::BareDType auto dtype) { return ones_like(input, {.dtype = dtype}); }
Tensor arange(Operand end, detail::BareDType auto dtype) { return arange(end, {.dtype = dtype}); }
Tensor arange(Operand start, Operand end, detail::BareDType auto dtype) { return arange(start, end, {.dtype = dtype}); }
Tensor arange(Operand start, Operand end, Operand step, detail::BareDType auto dtype) {
  return arange(start, end, step, {.dtype = dtype});
}
Tensor linspace(Operand start, Operand end, Integer steps, detail::BareDType auto dtype) {
  return linspace(start, end, steps, {.dtype = dtype});
}
Tensor eye(Integer n, detail::BareDType auto dtype) { return eye(n, {.dtype = dtype}); }
Tensor eye(Integer n, Integer m, detail::BareDType auto dtype) { return eye(n, m, {.dtype = dtype}); }
template <class Range>
  requires Element<detail::ElementOf<Range>>
Tensor tensor(const Range& elements, const Ints& shape, detail::BareDType auto dtype, Location at = Location::here()) {
  return tensor(elements, shape, {.dtype = dtype}, at);
}
template <class Range>
  requires Element<detail::ElementOf<Range>>
Tensor tensor(const Range& elements, detail::BareDType auto dtype, Location at = Location::here()) {
  return tensor(elements, {.dtype = dtype}, at);
}
Tensor tensor(const detail::Nested& values, detail::BareDType auto dtype, Location at = Location::here()) {
  return tensor(values, {.dtype = dtype}, at);
}
///@}

}  // namespace topcell
