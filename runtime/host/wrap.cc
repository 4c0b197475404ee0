#include <topcell/wrap.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/graph/tracer.h"
#include "runtime/tensor/host_memory.h"

namespace topcell {
namespace {

bool is_empty(const Ints& shape) { return std::ranges::count(shape, 0) != 0; }

Layout host_layout(DType dtype, const Ints& shape, const Ints& strides) {
  if (shape.size() > max_rank) op::fail(ErrorKind::shape, "a tensor has at most {} dimensions", max_rank);
  if (!strides.empty() && strides.size() != shape.size()) {
    op::fail(ErrorKind::shape, "needs a stride for each dimension, but has {}", strides);
  }
  Layout layout;
  layout.rank = static_cast<int>(shape.size());
  int64_t row_major = 1;
  double reach = 0;
  for (int dim = layout.rank; dim-- > 0;) {
    const int64_t steps = std::max<int64_t>(shape[dim], 1);
    layout.sizes[dim] = shape[dim];
    // A stride that is never followed may be anything, and some hosts leave it so.
    layout.strides[dim] = strides.empty() || steps == 1 || is_empty(shape) ? row_major : strides[dim];
    reach += std::abs(static_cast<double>(layout.strides[dim])) * static_cast<double>(steps);
    if (__builtin_mul_overflow(row_major, steps, &row_major)) op::fail("the bytes of shape {} overflow", shape);
  }
  if (reach * static_cast<double>(item_size(dtype)) >= 0x1p62) op::fail("the elements lie beyond any address");
  return layout;
}

Tensor borrow(Loan loan, void* elements, DType dtype, const Ints& shape, const Ints& strides) {
  const op::Call call("wrap", Location{}, dtype, shape);
  const Layout layout = host_layout(dtype, shape, strides);
  if (is_empty(shape)) {
    // An empty array's pointer may be anything, and kernels take null to mean no operand.
    alignas(Body) static char no_elements[sizeof(Body)];
    elements = no_elements;
  }
  if (!elements) op::fail("the pointer is null");
  const int64_t alignment = std::min<int64_t>(item_size(dtype), alignof(uint64_t));
  if (reinterpret_cast<uintptr_t>(elements) % alignment != 0) {
    op::fail("the address must be a multiple of {}; copy the elements with from_memory", alignment);
  }
  const Tensor owner = opaque(std::make_shared<Loan>(std::move(loan)));
  owner.body().dtype = dtype;
  owner.body().data = elements;
  share_with_host(owner);
  // The next call may wrap other memory, or find this memory gone.
  if (thread_state.tracer) thread_state.tracer->require_function("wraps host memory");
  return view(owner, layout);
}

}  // namespace

Tensor wrap(void* elements, DType dtype, const Ints& shape, WrapOptions options) {
  return borrow({options.deleter, false}, elements, dtype, shape, options.strides);
}

Tensor wrap(const void* elements, DType dtype, const Ints& shape, WrapOptions options) {
  return borrow({options.deleter, true}, const_cast<void*>(elements), dtype, shape, options.strides);
}

Tensor promise_unchanged(const Tensor& tensor) {
  tensor.body().owner->version &= ~detail::shared_with_host;
  return tensor;
}

}  // namespace topcell
