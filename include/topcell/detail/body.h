#pragma once

#include <topcell/dtype.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace topcell::detail {

enum class Role : uint8_t {
  plain,
  index_copy,   // made by an index tensor, so a write would not reach the tensor that was indexed
  mapped,       // one element of a batch under `vmap`: see Note [Mapped tensors]
  placeholder,  // stands for a value of a graph that is being traced; it has a dtype and a rank alone
  buffer,
  frozen,
  trainable,
};

/// A version is `one_write` times the writes so far, plus the `WriteAccess`es that are open. It also has the bit
/// `shared_with_host` if a host may write the elements without telling. `known_to_host` is set with that, and stays if
/// the host promises not to write while a tape needs them.
inline constexpr uint64_t one_write = uint64_t{1} << 24;
inline constexpr uint64_t shared_with_host = one_write / 2;
inline constexpr uint64_t known_to_host = one_write / 4;

/// What a `Tensor` points to. One block holds it and the elements that it owns, so a result costs one allocation.
struct alignas(64) Body {
  std::atomic<uint32_t> references;
  DType dtype;
  uint8_t rank;
  bool contiguous;
  Role role;
  void* data;
  int64_t numel;
  uint64_t id;
  Body* owner;  // of the elements: this body, or one that it holds a reference to
  // An owner counts the writes to its elements here. A view has no count of its own, so it keeps here the id of the
  // parameter that it is a view of, or 0.
  std::atomic<uint64_t> version;
  size_t block_bytes;
  void (*destroy_payload)(void*);  // for an object that follows the body in its block
  int64_t sizes[max_rank];
  int64_t strides[max_rank];
};

void destroy(Body* body) noexcept;
/// How many threads are returning from `call_with`. On those, a copy of a parameter's handle may be one to another
/// tensor, which `copied_handle` gives.
extern std::atomic<int> returning_threads;
Body* copied_handle(Body* body) noexcept;

inline void release(Body* body) noexcept {
  // The only holder needs no atomic write.
  if (body->references.load(std::memory_order_acquire) == 1 ||
      body->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    destroy(body);
  }
}

}  // namespace topcell::detail
