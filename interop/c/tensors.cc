#include <topcell/creation.h>
#include <topcell/dlpack.h>
#include <topcell/wrap.h>

#include <algorithm>
#include <cstring>

#include "interop/c/callbacks.h"
#include "runtime/host/host_reads.h"
#include "runtime/modes/observer.h"
#include "runtime/tensor/storage.h"

using namespace topcell;
using namespace topcell::detail::c;

namespace {

topcell_tensor_info info_without_layout(const Tensor& tensor) {
  topcell_tensor_info info{};
  info.id = tensor.id();
  info.rank = tensor.rank();
  info.name = tensor.name().empty() ? "" : tensor.name().data();
  info.dtype = static_cast<topcell_dtype>(tensor.dtype());
  info.is_contiguous = tensor.is_contiguous();
  const Tensor& seen = resolved_for_host(tensor);
  info.is_read_only = !lacks_elements(seen) && is_read_only(seen);
  info.is_parameter = tensor.is_parameter();
  info.is_trainable = tensor.is_trainable();
  return info;
}

}  // namespace

topcell_status topcell_tensor_from_memory(const void* elements, topcell_dtype dtype, const int64_t* shape, size_t rank,
                                          topcell_tensor** result) {
  return giving(result, [&] {
    const Ints sizes = shape_from(shape, rank);
    uint64_t count = 1;  // a shape that makes it overflow is refused below
    for (const int64_t size : sizes) count *= size;
    if (count != 0) checked(elements, "elements");
    return from_memory(elements, static_cast<int64_t>(count), dtype_from(dtype), sizes);
  });
}

topcell_status topcell_tensor_wrap(const void* elements, topcell_dtype dtype, const int64_t* shape,
                                   const int64_t* strides, size_t rank, bool read_only, void* context,
                                   topcell_release_function release, topcell_tensor** result) {
  return guarded([&] {
    WrapOptions options{.deleter = [owned = own(context, release)] {}};
    checked(result, "result");
    const Ints sizes = shape_from(shape, rank);
    if (strides) options.strides = std::span(strides, rank);
    if (std::ranges::count(sizes, 0) == 0) checked(elements, "elements");
    *result = give(read_only ? wrap(elements, dtype_from(dtype), sizes, std::move(options))
                             : wrap(const_cast<void*>(elements), dtype_from(dtype), sizes, std::move(options)));
  });
}

topcell_status topcell_tensor_from_dlpack(DLManagedTensor* managed, topcell_tensor** result) {
  return guarded([&] {
    const Tensor tensor = from_dlpack(checked(managed, "managed"));
    checked(result, "result");
    *result = give(tensor);
  });
}

topcell_status topcell_tensor_to_dlpack(topcell_tensor* tensor, DLManagedTensor** result) {
  return guarded([&] {
    checked(result, "result");
    *result = to_dlpack(tensor_from(tensor, "tensor"));
  });
}

topcell_status topcell_tensor_from_dlpack_versioned(DLManagedTensorVersioned* managed, topcell_tensor** result) {
  return guarded([&] {
    const Tensor tensor = from_dlpack_versioned(checked(managed, "managed"));
    checked(result, "result");
    *result = give(tensor);
  });
}

topcell_status topcell_tensor_to_dlpack_versioned(topcell_tensor* tensor, DLManagedTensorVersioned** result) {
  return guarded([&] {
    checked(result, "result");
    *result = to_dlpack_versioned(tensor_from(tensor, "tensor"));
  });
}

topcell_status topcell_tensor_promise_unchanged(topcell_tensor* tensor) {
  return guarded([&] { promise_unchanged(tensor_from(tensor, "tensor")); });
}

topcell_tensor* topcell_tensor_retain(topcell_tensor* tensor) {
  if (tensor) reinterpret_cast<detail::Body*>(tensor)->references.fetch_add(1, std::memory_order_relaxed);
  return tensor;
}

void topcell_tensor_release(topcell_tensor* tensor) { adopt(tensor); }

topcell_status topcell_tensor_describe(topcell_tensor* tensor, topcell_tensor_info* result) {
  return guarded([&] {
    const Tensor described = tensor_from(tensor, "tensor");
    const Tensor& read = read_on_host(described);
    topcell_tensor_info info = info_without_layout(described);
    std::ranges::copy(read.strides(), info.strides);
    std::ranges::copy(read.shape(), info.shape);
    info.data = read.body().data;
    info.numel = read.numel();
    *checked(result, "result") = info;
  });
}

topcell_status topcell_tensor_inspect(topcell_tensor* tensor, topcell_tensor_info* result) {
  return guarded([&] { *checked(result, "result") = info_without_layout(tensor_from(tensor, "tensor")); });
}

topcell_status topcell_tensor_type(topcell_tensor* tensor, topcell_dtype* dtype, size_t* rank) {
  return guarded([&] {
    const Tensor described = tensor_from(tensor, "tensor");
    checked(rank, "rank");
    *checked(dtype, "dtype") = static_cast<topcell_dtype>(described.dtype());
    *rank = described.rank();
  });
}

topcell_status topcell_tensor_size(topcell_tensor* tensor, int64_t dim, int64_t* result) {
  return guarded([&] { *checked(result, "result") = tensor_from(tensor, "tensor").size(dim); });
}

topcell_status topcell_tensor_item(topcell_tensor* tensor, double* result) {
  return guarded([&] { *checked(result, "result") = tensor_from(tensor, "tensor").item<double>(); });
}

topcell_status topcell_tensor_read(topcell_tensor* tensor, topcell_dtype dtype, size_t count, void* elements) {
  return guarded([&] {
    const Tensor source = tensor_from(tensor, "tensor");
    if (std::cmp_not_equal(count, source.numel())) {
      reject(op::to_text(source) + " does not have " + op::to_text(count) + " elements", TOPCELL_WRONG_COUNT);
    }
    static_cast<void>(source.strides());  // throws for a tensor that is being traced
    const Tensor dense = dense_copy(read_on_host(source), dtype_from(dtype));
    if (count != 0) std::memcpy(checked(elements, "elements"), dense.body().data, count * item_size(dense.dtype()));
  });
}

topcell_status topcell_tensor_text(topcell_tensor* tensor, char** result) {
  return guarded([&] { give_text(printed(tensor_from(tensor, "tensor")), result); });
}

topcell_status topcell_tensor_copy_from(topcell_tensor* target, topcell_tensor* source) {
  return guarded([&] { tensor_from(target, "target").copy_from(tensor_from(source, "source")); });
}

topcell_status topcell_tensor_mark_written(topcell_tensor* tensor) {
  return guarded([&] { tensor_from(tensor, "tensor").mark_written(); });
}

topcell_status topcell_parameter(topcell_tensor* value, const char* name, topcell_tensor** result) {
  return giving(result, [&] { return parameter(tensor_from(value, "value"), name ? name : ""); });
}

topcell_status topcell_buffer(topcell_tensor* value, const char* name, topcell_tensor** result) {
  return giving(result, [&] { return buffer(tensor_from(value, "value"), name ? name : ""); });
}

topcell_status topcell_parameter_set_trainable(topcell_tensor* parameter, bool trainable) {
  return guarded([&] { tensor_from(parameter, "parameter").set_trainable(trainable); });
}

topcell_status topcell_tensor_set_name(topcell_tensor* tensor, const char* name) {
  return guarded([&] { tensor_from(tensor, "tensor").set_name(checked(name, "name")); });
}

topcell_status topcell_tensor_set_dtype(topcell_tensor* tensor, topcell_dtype dtype) {
  return guarded([&] { tensor_from(tensor, "tensor").set_dtype(dtype_from(dtype)); });
}
