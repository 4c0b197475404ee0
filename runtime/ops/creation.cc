#include "runtime/ops/creation.h"

#include <topcell/creation.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/views.h>

#include <cstring>

#include "kernels/layout/copy.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/graph/tracer.h"
#include "runtime/host/host_reads.h"
#include "runtime/modes/observer.h"
#include "runtime/modes/promotion.h"
#include "runtime/tensor/fitting.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

/// For the body of an op: the dtype that is given, or else the usual one for a number of this kind.
DType dtype_to_hold(Scalar value, TensorOptions options = {}) {
  if (options.dtype) return *options.dtype;
  return value.dtype() == float64 ? callers_default_dtype() : value.dtype();
}

/// It is mapped if `model` is, so that each element of a batch can write its own.
Tensor filled_like(const Tensor& model, const Tensor& value) {
  if (is_mapped(model)) return mapped(filled_like(mapping_of(model).stack, value), mapping_of(model).level);
  Tensor result = empty(value.dtype(), sizes_of(model));
  kernels::copy(view_of(result), view_of(value));
  return result;
}

void flatten_into(const detail::Nested& values, const Ints& shape, size_t depth, std::vector<Scalar>& numbers) {
  if (values.is_list != (depth < shape.size()) || (values.is_list && std::ssize(values.items) != shape[depth])) {
    op::fail(ErrorKind::shape, "the lists must be equally long and deep, but the first ones make shape {}", shape);
  }
  if (!values.is_list) numbers.push_back(values.number);
  for (const detail::Nested& item : values.items) flatten_into(item, shape, depth + 1, numbers);
}

Tensor of_numbers(Extents sizes, std::span<const Scalar> numbers, DType dtype) {
  for (const Scalar number : numbers) require_fit(number, dtype);
  const DType plain = detail::computed_as(detail::part_of(dtype));
  if (plain != dtype) return dense_copy(of_numbers(sizes, numbers, plain), dtype);
  Tensor result = empty(dtype, sizes);
  kernels::with_type(dtype, [&]<class T>() {
    for (size_t i = 0; i < numbers.size(); ++i) view_of(result).as<T>()[i] = numbers[i].as<T>();
  });
  return result;
}

}  // namespace

void set_default_dtype(DType dtype) {
  if (thread_state.tracer) return thread_state.tracer->require_function("sets the default dtype");
  set_process_default_dtype(dtype);
}

Tensor detail::NumberTensors::make(Scalar number) {
  Tensor tensor = of_numbers({}, {&number, 1}, number.dtype());
  add(tensor);
  return tensor;
}

Tensor scalar(Scalar value, TensorOptions options) {
  DType dtype = options.dtype.value_or(value.dtype());
  if (!options.dtype && dtype == float64) dtype = default_dtype();
  const auto make = [&] { return of_numbers({}, {&value, 1}, dtype); };
  // Every number that an op is given comes through here, so the op's scope is opened only when it may matter.
  if (!thread_state.overrides) return make();
  return public_op("scalar", Location{}, value).with(options.dtype).run(make);
}

Tensor full(const Sizes& shape, Scalar value, TensorOptions options) {
  return public_op("full", Location{}, shape).with(value, options.dtype).run([&] {
    const Tensor element = scalar(value, dtype_to_hold(value, options));
    if (lacks_elements(shape.tensor())) {
      const Pause pause;
      return clone(expand(element, shape));
    }
    const op::TensorType type{element.dtype(), values_of(read_on_host(shape.tensor()))};
    Tensor result = empty(type);
    kernels::copy(view_of(result), view_of(element));
    return result;
  });
}

Tensor zeros(const Sizes& shape, TensorOptions options) {
  return public_op("zeros", Location{}, shape).with(options.dtype).run([&] {
    return full(shape, 0, dtype_to_hold(0.0, options));
  });
}

Tensor ones(const Sizes& shape, TensorOptions options) {
  return public_op("ones", Location{}, shape).with(options.dtype).run([&] {
    return full(shape, 1, dtype_to_hold(1.0, options));
  });
}

Tensor full_like(Input input, Scalar value, TensorOptions options) {
  return public_op("full_like", input).with(value, options.dtype).run([&] {
    options.dtype = options.dtype.value_or(input->dtype());
    if (!is_placeholder(input)) return filled_like(input, scalar(value, options));
    const Pause pause;
    return full(shape_of(input), value, options);
  });
}

Tensor zeros_like(Input input, TensorOptions options) {
  return public_op("zeros_like", input).with(options.dtype).run([&] { return full_like(input, 0, options); });
}

Tensor ones_like(Input input, TensorOptions options) {
  return public_op("ones_like", input).with(options.dtype).run([&] { return full_like(input, 1, options); });
}

Tensor from_memory(const void* elements, int64_t count, DType dtype, const Ints& shape, TensorOptions options,
                   Location at) {
  const op::Call call("tensor", at, shape);
  op::require_same(op::SizeList(shape.data(), std::ssize(shape)).product(), count, "the shape's size and the elements");
  Tensor result = empty(dtype, {shape.data(), shape.size()});
  if (count != 0) std::memcpy(result.body().data, elements, count * item_size(dtype));
  const DType wanted = options.dtype.value_or(dtype);
  return wanted != dtype ? fitting_copy(result, wanted) : result;
}

Tensor detail::element_as_tensor(const void* element, DType dtype) { return from_memory(element, 1, dtype, {}); }

Tensor tensor(const detail::Nested& values, TensorOptions options, Location at) {
  const op::Call call("tensor", at);
  Ints shape;
  for (const detail::Nested* first = &values; first && first->is_list;) {
    shape.push_back(std::ssize(first->items));
    first = first->items.empty() ? nullptr : &first->items.front();
  }
  std::vector<Scalar> numbers;
  flatten_into(values, shape, 0, numbers);
  DType dtype = numbers.empty() ? callers_default_dtype() : boolean;
  for (const Scalar number : numbers) dtype = promote_types(dtype, dtype_to_hold(number));
  return of_numbers({shape.data(), shape.size()}, numbers, options.dtype.value_or(dtype));
}

OpFamily creation_ops() {
  using A = const Arguments&;
  return {{{"scalar", "value, dtype", [](A a) -> Tensors { return scalar(a.number(0), {dtype_in(a, 1)}); }},
           {"full", "shape, fill_value, dtype",
            [](A a) -> Tensors { return full(a.sizes(0), a.number(1), {dtype_in(a, 2)}); }},
           {"zeros", "shape, dtype", [](A a) -> Tensors { return zeros(a.sizes(0), {dtype_in(a, 1)}); }},
           {"ones", "shape, dtype", [](A a) -> Tensors { return ones(a.sizes(0), {dtype_in(a, 1)}); }},
           {"full_like", "input, fill_value, dtype",
            [](A a) -> Tensors { return full_like(a.tensor(0), a.number(1), {dtype_in(a, 2)}); }},
           {"zeros_like", "input, dtype", [](A a) -> Tensors { return zeros_like(a.tensor(0), {dtype_in(a, 1)}); }},
           {"ones_like", "input, dtype", [](A a) -> Tensors { return ones_like(a.tensor(0), {dtype_in(a, 1)}); }}},
          {}};
}

}  // namespace topcell
