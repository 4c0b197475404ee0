#include "runtime/tensor/host_memory.h"

#include <topcell/wrap.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/tensor/mapped.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

/// Whether the elements are a host's memory. An owner that we have allocated has its elements right behind its `Body`.
bool is_on_loan(const Body& body) { return body.owner->data != body.owner + 1; }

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
    intptr_t& end = body.strides[dim] < 0 ? low : high;
    end += body.strides[dim] * (body.sizes[dim] - 1) * item_size(body.dtype);
  }
  return {low, high};
}

}  // namespace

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
  if (is_mapped(tensor)) return mapped(compact_copy(mapping_of(tensor).stack), mapping_of(tensor).level);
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
