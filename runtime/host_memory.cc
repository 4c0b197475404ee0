#include "runtime/host_memory.h"

#include <topcell/wrap.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/storage.h"
#include "runtime/tracer.h"

namespace topcell {
namespace {

/// The host's memory, for as long as we use it.
struct Loan {
  Loan(std::function<void()>& deleter, bool read_only) : read_only(read_only) { this->deleter.swap(deleter); }
  Loan(Loan&& other) noexcept : Loan(other.deleter, other.read_only) {}
  ~Loan() {
    if (deleter) deleter();
  }

  std::function<void()> deleter;
  bool read_only;
};

/// Every other owner has its elements right behind it.
bool is_on_loan(const Body& body) { return body.owner->data != body.owner + 1; }

bool is_empty(const Ints& shape) { return std::ranges::count(shape, 0) != 0; }

Layout host_layout(DType dtype, const Ints& shape, const Ints& strides) {
  if (shape.size() > max_rank) op::fail("a tensor has at most {} dimensions", max_rank);
  if (!strides.empty() && strides.size() != shape.size()) {
    op::fail("needs a stride for each dimension, but has {}", strides);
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
  if (reinterpret_cast<uintptr_t>(elements) % item_size(dtype) != 0) {
    op::fail("the address must be a multiple of {}; copy the elements with from_memory", item_size(dtype));
  }
  const Tensor owner = opaque(std::make_shared<Loan>(std::move(loan)));
  owner.body().dtype = dtype;
  owner.body().data = elements;
  share_with_host(owner);
  // The next call may wrap other memory, or find this memory gone.
  if (thread_state.tracer) thread_state.tracer->require_function();
  return view(owner, layout);
}

/// Whether each dimension steps over all that those of smaller strides reach.
bool has_nested_strides(const Body& body) {
  std::array<std::pair<int64_t, int64_t>, max_rank> steps{};
  for (int dim = 0; dim < body.rank; ++dim) steps[dim] = {std::abs(body.strides[dim]), body.sizes[dim]};
  std::ranges::sort(steps);
  int64_t reach = 0;
  for (const auto& [stride, size] : steps) {
    if (size <= 1) continue;
    if (stride <= reach) return false;
    reach += stride * (size - 1);
  }
  return true;
}

/// The address of the lowest element, and the one behind the highest.
std::pair<intptr_t, intptr_t> address_range(const Body& body) {
  auto low = reinterpret_cast<intptr_t>(body.data);
  intptr_t high = low + item_size(body.dtype);
  for (int dim = 0; dim < body.rank; ++dim) {
    (body.strides[dim] < 0 ? low : high) += body.strides[dim] * (body.sizes[dim] - 1) * item_size(body.dtype);
  }
  return {low, high};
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

bool is_read_only(const Tensor& tensor) {
  const Body& body = tensor.body();
  if (!is_on_loan(body)) return false;
  body.owner->references.fetch_add(1, std::memory_order_relaxed);
  return carried<Loan>(Tensor(*body.owner)).read_only;
}

void require_host_allows_write(const Tensor& target) {
  const Body& body = target.body();
  if (!is_on_loan(body)) return;
  if (is_read_only(target)) op::fail("the target wraps constant memory; clone it first");
  if (body.numel != 0 && !has_nested_strides(body)) {
    op::fail("by its strides, {}, the target's elements may share memory; clone it first", target.strides());
  }
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.body().owner == b.body().owner) return true;
  if (!is_on_loan(a.body()) && !is_on_loan(b.body())) return false;
  const auto [a_low, a_high] = address_range(a.body());
  const auto [b_low, b_high] = address_range(b.body());
  return a_low < b_high && b_low < a_high;
}

Tensor compact_copy(const Tensor& tensor) {
  const Body& body = tensor.body();
  const auto [low, high] = address_range(body);
  const int64_t count = (high - low) / item_size(body.dtype);
  if (body.numel == 0 || count >= body.numel) return dense_copy(tensor);
  Layout layout(body);
  layout.offset = (reinterpret_cast<intptr_t>(body.data) - low) / item_size(body.dtype);
  Layout span;
  span.offset = -layout.offset;
  span.push_back(count, 1);
  return view(dense_copy(view(tensor, span)), layout);
}

std::vector<bool> overlapped_by(const Tensors& targets, const Tensors& sources) {
  std::vector<std::pair<intptr_t, intptr_t>> ranges;
  for (const Tensor& target : targets) {
    if (target.body().numel != 0) ranges.push_back(address_range(target.body()));
  }
  // In the order of their starts, each with the furthest end so far.
  std::ranges::sort(ranges);
  for (size_t i = 1; i < ranges.size(); ++i) ranges[i].second = std::max(ranges[i].second, ranges[i - 1].second);
  std::vector<bool> overlapped;
  for (const Tensor& source : sources) {
    const auto [low, high] = address_range(source.body());
    const auto beyond = std::ranges::lower_bound(ranges, std::pair(high, intptr_t{0}));
    overlapped.push_back(source.body().numel != 0 && beyond != ranges.begin() && std::prev(beyond)->second > low);
  }
  return overlapped;
}

}  // namespace topcell
