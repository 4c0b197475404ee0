#pragma once

// What the operators share. A model computes sizes in small integer tensors, which hold numbers in an eager call and
// symbols in a trace; these functions keep the symbols.

#include <topcell/detail/tracing.h>

namespace topcell::onnx {

using detail::is_placeholder;
using detail::size_at;
using detail::sizes_in;
using detail::widened;

inline bool is_certain(op::Condition condition) { return !condition.bit.emitter() && condition.bit.raw() != 0; }
/// Element `i` of a list, as a 0-d tensor.
Tensor entry(const Tensor& list, int64_t i);
/// The integers in [begin, end).
Ints counting(int64_t begin, int64_t end);

/// An input that decides which ops run. Fails if a trace does not know its elements, and `jit` then calls the model.
Tensor setting(const Tensor& input, std::string_view name);
/// The same for a list of integers; none if it is left out.
Ints setting_list(const Tensor& input, std::string_view name);
/// The dimension of `x` that an axis names, counted from the front.
int dim_named(const Tensor& x, int64_t axis);
/// The same for a list of axes; the first `count` dimensions if it is left out.
Ints dims_named(const Tensor& axes, int rank, int64_t count);

/// `to`, with no op where the dtype stays.
Tensor in_dtype(const Tensor& x, DType dtype);
/// The lowest and the highest number of an integer dtype.
std::pair<int64_t, int64_t> limits_of(DType dtype);
/// The element of a tensor that has one.
Scalar only_number(const Tensor& x);
/// With `count` more dimensions of size 1 at the end.
Tensor with_trailing_dims(Tensor x, int count);
/// With `value` at the ends of one dimension. A negative amount crops.
Tensor padded_along(const Tensor& x, int dim, Integer before, Integer after, Scalar value = 0);
/// `index_select`, for an index of any rank, whose shape stands in place of `dim`.
Tensor picked(const Tensor& x, int dim, const Tensor& index);

}  // namespace topcell::onnx
