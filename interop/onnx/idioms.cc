#include "interop/onnx/idioms.h"

#include <topcell/creation.h>
#include <topcell/ops.h>

namespace topcell::onnx {

Tensor entry(const Tensor& list, int64_t i) {
  if (is_placeholder(list) || list.dtype() != int64 || list.rank() != 1 || i < 0 || i >= list.size(0)) {
    return select(list, 0, i);
  }
  return scalar(list.data<int64_t>()[i * list.strides().data()[0]]);
}

Ints counting(int64_t begin, int64_t end) {
  Ints numbers;
  for (int64_t number = begin; number < end; ++number) numbers.push_back(number);
  return numbers;
}

Tensor setting(const Tensor& input, std::string_view name) {
  op::require(input.body().role != detail::Role::mapped, "{} must be the same for all the elements of vmap", name);
  if (!is_placeholder(input)) return input;
  detail::require_function("runs an ONNX model whose ops depend on values that it computes");
  op::fail("in a graph, {} must be a constant of the model", name);
}

Ints setting_list(const Tensor& input, std::string_view name) {
  return input.defined() ? Ints(setting(input, name).to_vector<int64_t>()) : Ints();
}

int dim_named(const Tensor& x, int64_t axis) {
  op::require(x.rank() > 0, "needs a tensor with at least one dimension");
  return op::wrap_dim(axis, x.rank());
}

Ints dims_named(const Tensor& axes, int rank, int64_t count) {
  const Ints listed = axes.defined() ? setting_list(axes, "axes") : counting(0, count);
  op::require(std::ssize(listed) <= rank, "{} are too many axes for rank {}", listed, rank);
  op::DimSet::of(listed, rank);  // fails for one that is repeated
  Ints dims;
  for (const int64_t axis : listed) dims.push_back(op::wrap_dim(axis, rank));
  return dims;
}

Tensor in_dtype(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : to(x, dtype); }

std::pair<int64_t, int64_t> limits_of(DType dtype) {
  const detail::DTypeTraits& traits = detail::traits_of(dtype);
  const int64_t highest = INT64_MAX >> (63 - traits.digits);
  return {traits.is_signed ? -highest - 1 : 0, highest};
}

Scalar only_number(const Tensor& x) { return is_floating(x.dtype()) ? Scalar(x.item<double>()) : x.item<int64_t>(); }

Tensor with_trailing_dims(Tensor x, int count) {
  for (; count > 0; --count) x = unsqueeze(x, -1);
  return x;
}

Tensor padded_along(const Tensor& x, int dim, Integer before, Integer after, Scalar value) {
  std::vector<Integer> amounts(2 * (x.rank() - 1 - dim), 0);
  amounts.insert(amounts.end(), {before, after});
  return pad(x, Sizes::joined(amounts.data(), amounts.size()), {.value = value});
}

Tensor picked(const Tensor& x, int dim, const Tensor& index) {
  if (index.rank() == 1) return index_select(x, dim, index);
  if (x.rank() == 2 && dim == 0) return embedding(index, x);
  const Tensor outer = shape_of(x);
  const Tensor shape = cat({slice(outer, 0, 0, dim), shape_of(index), slice(outer, 0, dim + 1)});
  return reshape(index_select(x, dim, flatten(index)), shape);
}

}  // namespace topcell::onnx
