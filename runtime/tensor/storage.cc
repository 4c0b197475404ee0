#include "runtime/tensor/storage.h"

#include <topcell/detail/unset.h>

#include <algorithm>
#include <cstring>

#include "kernels/layout/copy.h"
#include "runtime/tensor/mapped.h"
#include "runtime/tensor/pool.h"

namespace topcell {
namespace {

constexpr uint64_t ids_in_run = uint64_t{1} << 24;
constinit std::atomic<uint64_t> next_run{ids_in_run};
constinit thread_local uint64_t thread_id = 0;

uint64_t take_id() {
  if (thread_id % ids_in_run == 0) thread_id = next_run.fetch_add(ids_in_run);
  return thread_id++;
}

/// A contiguous owner with `extra` bytes behind it. The caller sets the sizes.
[[gnu::always_inline]] inline Body& new_body(DType dtype, int rank, size_t extra) {
  const size_t bytes = sizeof(Body) + extra;
  void* kept = pool::take_kept(bytes);
  Body& body = *static_cast<Body*>(kept ? kept : pool::take_slowly(bytes));
  new (&body.references) std::atomic<uint32_t>(1);
  body.dtype = dtype;
  body.rank = static_cast<uint8_t>(rank);
  body.contiguous = true;
  body.role = Role::plain;
  body.data = &body + 1;
  body.id = take_id();
  body.owner = &body;
  new (&body.version) std::atomic<uint64_t>(0);
  body.block_bytes = bytes;
  body.destroy_payload = nullptr;
  return body;
}

/// Limits the product of the sizes, with each 0 taken as 1, to 2^56. The bits to spare let ops and kernels add strides
/// and count bytes unchecked, in any dtype.
void require_addressable(Extents sizes) {
  constexpr int64_t most_elements = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 0) op::fail(ErrorKind::shape, "sizes must not be negative, but one is {}", size);
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > most_elements) {
      op::fail(ErrorKind::shape, "the sizes {} overflow: their product, without zeros, may be at most 2^56",
               Ints(sizes));
    }
  }
}

Body& new_view(const Tensor& base, const Layout& layout, size_t extra) {
  const Body& from = base.body();
  if (from.role == Role::mapped) fail_to_read_mapped(base);
  require_addressable({layout.sizes, size_t(layout.rank)});
  Body& body = new_body(from.dtype, layout.rank, extra);
  int64_t numel = 1;
  for (int i = layout.rank; i-- > 0;) {
    body.sizes[i] = layout.sizes[i];
    body.strides[i] = layout.strides[i];
    body.contiguous &= layout.sizes[i] == 1 || layout.strides[i] == numel;
    numel *= layout.sizes[i];
  }
  body.numel = numel;
  body.data = from.data;
  if (numel == 0) {
    // No memory bounds its strides, yet a sum or a product over the empty dimension steps by them.
    std::fill_n(body.strides, layout.rank, 0);
    body.contiguous = true;
  } else {
    body.data = static_cast<char*>(from.data) + layout.offset * item_size(from.dtype);
  }
  body.version.store(base.is_parameter() ? from.id : viewed_parameter(from), std::memory_order_relaxed);
  body.owner = from.owner;
  body.owner->references.fetch_add(1, std::memory_order_relaxed);
  return body;
}

template <class T>
void attach(Body& body, T&& payload) noexcept {
  new (&body + 1) T(std::forward<T>(payload));
  body.destroy_payload = [](void* object) { std::destroy_at(static_cast<T*>(object)); };
}

}  // namespace

uint64_t next_id() {
  const uint64_t id = take_id();
  return id + 1;
}

bool is_made_since(uint64_t first_id, uint64_t id) {
  // The runs between this thread's first and its present one may be other threads'.
  const uint64_t run = id / ids_in_run;
  return id >= first_id && (run == first_id / ids_in_run || run == (thread_id - 1) / ids_in_run);
}

void detail::destroy(Body* body) noexcept {
  if (body->destroy_payload) body->destroy_payload(body + 1);
  Body* owner = body->owner;
  pool::give(body, body->block_bytes);
  if (owner != body) release(owner);
}

Tensor empty(DType dtype, Extents sizes) {
  if (sizes.size() > max_rank) op::fail(ErrorKind::shape, "a tensor has at most {} dimensions", max_rank);
  require_addressable(sizes);
  int64_t numel = 1;
  for (const int64_t size : sizes) numel *= size;
  Body& body = new_body(dtype, static_cast<int>(sizes.size()), numel * item_size(dtype));
  body.numel = numel;
  int64_t stride = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    body.sizes[i] = sizes[i];
    body.strides[i] = stride;
    stride *= std::max<int64_t>(sizes[i], 1);
  }
  return Tensor(body);
}

Tensor empty(const op::TensorType& type) {
  int64_t sizes[max_rank];
  for (int i = 0; i < type.shape.rank(); ++i) sizes[i] = type.shape[i].raw();
  return empty(type.dtype, {sizes, size_t(type.shape.rank())});
}

Tensor detail::unset_tensor(DType dtype, const Ints& shape) { return empty(dtype, shape); }

Tensor empty_like(const Body& contiguous, DType dtype) {
  Body& body = new_body(dtype, contiguous.rank, contiguous.numel * item_size(dtype));
  body.numel = contiguous.numel;
  // Most tensors need only the first half of each array.
  constexpr int half = max_rank / 2;
  for (int first = 0; first < contiguous.rank; first += half) {
    std::memcpy(body.sizes + first, contiguous.sizes + first, half * sizeof(int64_t));
    std::memcpy(body.strides + first, contiguous.strides + first, half * sizeof(int64_t));
  }
  return Tensor(body);
}

Tensor sizes_tensor(Extents numbers) {
  Body& body = new_body(int64, 1, numbers.size_bytes());
  body.numel = body.sizes[0] = std::ssize(numbers);
  body.strides[0] = 1;
  for (size_t i = 0; i < numbers.size(); ++i) static_cast<int64_t*>(body.data)[i] = numbers[i];
  return Tensor(body);
}

Tensor placeholder(DType dtype, int rank, uint64_t viewed) {
  Body& body = new_body(dtype, rank, 0);
  body.role = Role::placeholder;
  body.contiguous = false;
  body.numel = 0;
  std::fill_n(body.sizes, rank, 0);
  std::fill_n(body.strides, rank, 0);
  Tensor made(body);
  if (viewed != 0) {
    body.owner = &new_body(dtype, 0, 0);
    body.version.store(viewed, std::memory_order_relaxed);
  }
  return made;
}

Tensor mapped(Tensor stack, const MapLevel& level) {
  const Body& whole = stack.body();
  Body& body = new_body(whole.dtype, whole.rank - 1, sizeof(Mapping));
  body.role = is_placeholder(stack) ? Role::placeholder : Role::mapped;
  body.contiguous = false;
  body.numel = 0;
  std::copy_n(whole.sizes + 1, body.rank, body.sizes);
  // No real tensor has these strides, so no prepared op takes this one for its own.
  std::fill_n(body.strides, body.rank, INT64_MIN);
  body.owner = whole.owner;
  body.owner->references.fetch_add(1, std::memory_order_relaxed);
  attach(body, Mapping{std::move(stack), level});
  return Tensor(body);
}

void fail_to_read_mapped(const Tensor& mapped) {
  op::fail(
      "the elements of {} cannot be read: vmap{} maps it, so it stands for a whole batch; use ops such as where or "
      "cond, or return it and read it outside",
      mapped, mapping_of(mapped).level.at);
}

void fail_for_escaped(const Tensor& mapped) {
  op::fail("{} is mapped by vmap{}, and is valid only inside that call and on its thread; return it from the function",
           mapped, mapping_of(mapped).level.at);
}

Layout::Layout(const Body& body) : rank(body.rank) {
  std::memcpy(sizes, body.sizes, sizeof(sizes));
  std::memcpy(strides, body.strides, sizeof(strides));
}

void Layout::push_back(int64_t size, int64_t stride) {
  sizes[rank] = size;
  strides[rank++] = stride;
}

Tensor view(const Tensor& base, const Layout& layout) { return Tensor(new_view(base, layout, 0)); }

Tensor alias(const Tensor& base) { return view(base, Layout(base.body())); }

Tensor detached_alias(const Tensor& base) {
  if (is_mapped(base)) return mapped(detached_alias(mapping_of(base).stack), mapping_of(base).level);
  Tensor detached = alias(base);
  detached.body().version.store(0, std::memory_order_relaxed);
  return detached;
}

Tensor dense_copy(const Tensor& tensor, DType dtype) {
  if (is_mapped(tensor)) fail_to_read_mapped(tensor);
  Tensor copy = empty(dtype, sizes_of(tensor));
  kernels::copy(view_of(copy), view_of(tensor));
  return copy;
}

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  if (is_mapped(a) && is_mapped(b)) return have_same_bytes(mapping_of(a).stack, mapping_of(b).stack);
  return std::memcmp(dense(a).body().data, dense(b).body().data, a.numel() * item_size(a.dtype())) == 0;
}

void clear(const Tensor& tensor) {
  std::memset(tensor.body().data, 0, tensor.body().numel * item_size(tensor.dtype()));
}

op::Values values_of(const Tensor& tensor) {
  const Body& body = tensor.body();
  if (body.dtype != int64 || body.rank > 1) op::fail("sizes and bounds must be int64 of rank 0 or 1, not {}", tensor);
  if (body.role == Role::mapped) fail_to_read_mapped(tensor);
  return {{static_cast<const int64_t*>(body.data), body.numel, body.rank == 1 ? body.strides[0] : 1}};
}

void renew_identity(const Tensor& tensor) {
  Body& body = tensor.body();
  if (body.owner != &body) body.owner->id = take_id();
  body.id = take_id();
}

Tensor opaque(std::shared_ptr<const void> object) {
  Body& body = new_body(uint8, 1, sizeof(object));
  body.numel = body.sizes[0] = 0;
  body.strides[0] = 1;
  attach(body, std::move(object));
  return Tensor(body);
}

Tensor named_view(const Tensor& base, Role role, std::string_view name) {
  std::string text(name);
  Body& body = new_view(base, Layout(base.body()), sizeof(std::string));
  body.role = role;
  if (role != Role::buffer) body.version.store(0, std::memory_order_relaxed);  // a parameter has its own gradient
  attach(body, std::move(text));
  return Tensor(body);
}

void require_no_write_access(const Tensor& tensor, std::string_view reader) {
  if (tensor.body().owner->version % detail::known_to_host == 0) return;
  op::fail("{} needs a {} that is still being written; end the scope of its write() or EigenMap first", reader, tensor);
}

}  // namespace topcell
