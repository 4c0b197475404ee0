#include <topcell/creation.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/views.h>

#include <cstring>

#include "kernels/copy.h"
#include "runtime/fitting.h"
#include "runtime/host_reads.h"
#include "runtime/observer.h"
#include "runtime/overrides.h"
#include "runtime/storage.h"

namespace topcell {
namespace {

DType default_dtype(Scalar value) { return value.dtype() == float64 ? float32 : value.dtype(); }

Tensor filled(Extents sizes, const Tensor& value) {
  Tensor result = empty(value.dtype(), sizes);
  kernels::copy(view_of(result), view_of(value));
  return result;
}

void flatten_into(const detail::Nested& values, const Ints& shape, size_t depth, std::vector<Scalar>& numbers) {
  if (values.is_list != (depth < shape.size()) || (values.is_list && std::ssize(values.items) != shape[depth])) {
    op::fail("the lists must be equally long and deep, but the first ones make shape {}", shape);
  }
  if (!values.is_list) numbers.push_back(values.number);
  for (const detail::Nested& item : values.items) flatten_into(item, shape, depth + 1, numbers);
}

Tensor of_numbers(Extents sizes, std::span<const Scalar> numbers, DType dtype) {
  for (const Scalar number : numbers) require_fit(number, dtype);
  if (dtype == float16 || dtype == bfloat16) return dense_copy(of_numbers(sizes, numbers, float32), dtype);
  Tensor result = empty(dtype, sizes);
  kernels::with_type(dtype, [&]<class T>() {
    for (size_t i = 0; i < numbers.size(); ++i) view_of(result).as<T>()[i] = numbers[i].as<T>();
  });
  return result;
}

}  // namespace

Tensor scalar(Scalar value, TensorOptions options) {
  // Every number that an op is given comes through here, so the scope is opened only when it may matter.
  if (thread_state.overrides) {
    const op::Call call("scalar", Location{}, value);
    if (is_overridden(call)) return redirect(call, value, options.dtype);
  }
  return of_numbers({}, {&value, 1}, options.dtype.value_or(default_dtype(value)));
}

Tensor full(const Sizes& shape, Scalar value, TensorOptions options) {
  const op::Call call("full", Location{}, shape);
  if (is_overridden(call)) return redirect(call, shape, value, options.dtype);
  const Tensor element = scalar(value, options);
  if (is_placeholder(shape.tensor())) {
    const Pause pause;
    return clone(expand(element, shape));
  }
  const op::TensorType type{element.dtype(), values_of(read_on_host(shape.tensor()))};
  Tensor result = empty(type);
  kernels::copy(view_of(result), view_of(element));
  return result;
}

Tensor zeros(const Sizes& shape, TensorOptions options) {
  const op::Call call("zeros", Location{}, shape);
  if (is_overridden(call)) return redirect(call, shape, options.dtype);
  return full(shape, 0.0, options);
}

Tensor ones(const Sizes& shape, TensorOptions options) {
  const op::Call call("ones", Location{}, shape);
  if (is_overridden(call)) return redirect(call, shape, options.dtype);
  return full(shape, 1.0, options);
}

Tensor full_like(Input input, Scalar value, TensorOptions options) {
  const op::Call call("full_like", input);
  if (is_overridden(call)) return redirect(call, input, value, options.dtype);
  options.dtype = options.dtype.value_or(input->dtype());
  if (!is_placeholder(input)) return filled(sizes_of(input), scalar(value, options));
  const Pause pause;
  return full(shape_of(input), value, options);
}

Tensor zeros_like(Input input, TensorOptions options) {
  const op::Call call("zeros_like", input);
  if (is_overridden(call)) return redirect(call, input, options.dtype);
  return full_like(input, 0, options);
}

Tensor ones_like(Input input, TensorOptions options) {
  const op::Call call("ones_like", input);
  if (is_overridden(call)) return redirect(call, input, options.dtype);
  return full_like(input, 1, options);
}

Tensor from_memory(const void* elements, int64_t count, DType dtype, const Ints& shape, TensorOptions options) {
  const op::Call call("tensor", Location{}, shape);
  op::require_same(op::SizeList(shape.data(), std::ssize(shape)).product(), count, "the shape's size and the elements");
  Tensor result = empty(dtype, {shape.data(), shape.size()});
  if (count != 0) std::memcpy(result.body().data, elements, count * item_size(dtype));
  const DType wanted = options.dtype.value_or(dtype);
  return wanted != dtype ? fitting_copy(result, wanted) : result;
}

Tensor tensor(const detail::Nested& values, TensorOptions options) {
  const op::Call call("tensor", Location{});
  Ints shape;
  for (const detail::Nested* first = &values; first && first->is_list;) {
    shape.push_back(std::ssize(first->items));
    first = first->items.empty() ? nullptr : &first->items.front();
  }
  std::vector<Scalar> numbers;
  flatten_into(values, shape, 0, numbers);
  DType dtype = numbers.empty() ? float32 : boolean;
  for (const Scalar number : numbers) dtype = std::max(dtype, default_dtype(number));
  return of_numbers({shape.data(), shape.size()}, numbers, options.dtype.value_or(dtype));
}

}  // namespace topcell
