#pragma once

/// \file
/// The pool holds every tensor that the library makes, each step's record, and the kernels' scratch memory.

#include <cstddef>
#include <cstdint>

namespace topcell {

/// The bytes that the pool has taken from its allocator, whether in use or kept for reuse.
int64_t pool_bytes();
/// Gives back every idle block, but for those that the host's other threads keep for themselves.
void release_pool();

/// The limit that the pool starts with.
inline constexpr int64_t no_pool_limit = INT64_MAX;

/// The cap on `pool_bytes()`.
int64_t pool_limit();
/// Caps `pool_bytes()`. A call that needs more first releases the pool, and throws `OutOfMemory` if need be.
void set_pool_limit(int64_t bytes);

/// Any thread may call these, at any time until the last block has come back. They must not call the library.
struct Allocator {
  static constexpr size_t alignment = 64;  ///< Of every block, in bytes.

  /// Gives a block with that alignment, or null. `bytes` need not be a multiple of it.
  void* (*allocate)(void* context, size_t bytes) = nullptr;
  /// Gets the `bytes` that were asked for.
  void (*deallocate)(void* context, void* block, size_t bytes) = nullptr;
  /// Is handed to both.
  void* context = nullptr;
};

/// Releases the pool, and takes new blocks from `allocator`; `{}` is the built-in one. A block in use goes back to the
/// allocator that it came from.
void set_allocator(const Allocator& allocator);

}  // namespace topcell
