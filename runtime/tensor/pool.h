#pragma once

#include <topcell/detail/pool.h>

#include <bit>
#include <cstdint>

#include "kernels/machine/poison.h"

namespace topcell::pool {

/// Blocks up to this size are kept by each thread, larger ones by the process.
inline constexpr size_t small_limit = size_t{64} << 10;

/// Classes rise by 64 bytes up to 1 KiB, and then by four to each doubling.
constexpr int class_of(size_t bytes) {
  if (bytes <= 1024) return static_cast<int>((bytes - (bytes != 0)) / 64);
  const int shift = std::bit_width(bytes - 1) - 3;
  return static_cast<int>((bytes - 1) >> shift) + 4 * shift - 20;
}

constexpr size_t class_bytes(int size_class) {
  return size_class < 16 ? 64 * size_t(size_class + 1) : size_t(size_class % 4 + 5) << (size_class / 4 + 4);
}

struct FreeBlock;

/// Where an idle small block names the next. It stays readable for the leak checker, so under AddressSanitizer it lies
/// at the block's end, where it hides the fewest uses after free.
inline FreeBlock*& link_of(void* block, int size_class) {
  const size_t last = class_bytes(size_class) / sizeof(void*) - 1;
  return static_cast<FreeBlock**>(block)[kernels::poisons_memory ? last : 0];
}

struct ThreadCache {
  FreeBlock** lists;  // one for each small class. They lie elsewhere: see Note [Thread-local variables]
  size_t room;        // how many more bytes the lists may take
  bool started;
};
extern constinit thread_local ThreadCache thread_cache;

inline void* with_usable_bytes(void* block, int size_class, size_t bytes) {
  kernels::poison(block, class_bytes(size_class));
  kernels::unpoison(block, bytes);
  return block;
}

void* take_slowly(size_t bytes);
void give_slowly(void* block, size_t bytes) noexcept;

/// Null unless this thread has such a block at hand.
inline void* take_kept(size_t bytes) {
  if (bytes > small_limit) return nullptr;
  const int size_class = class_of(bytes);
  void* block = thread_cache.lists[size_class];
  if (!block) return nullptr;
  thread_cache.lists[size_class] = link_of(block, size_class);
  thread_cache.room += class_bytes(size_class);
  return with_usable_bytes(block, size_class, bytes);
}

inline void give(void* block, size_t bytes) noexcept {
  if (bytes > small_limit || thread_cache.room < small_limit) return give_slowly(block, bytes);
  const int size_class = class_of(bytes);
  thread_cache.room -= class_bytes(size_class);
  kernels::poison(block, class_bytes(size_class));
  kernels::unpoison(static_cast<void*>(&link_of(block, size_class)), sizeof(void*));
  link_of(block, size_class) = thread_cache.lists[size_class];
  thread_cache.lists[size_class] = static_cast<FreeBlock*>(block);
}

}  // namespace topcell::pool
