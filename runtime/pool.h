#pragma once

#include <topcell/detail/pool.h>

#include <bit>
#include <cstdint>

#if defined(__SANITIZE_ADDRESS__)
#define TOPCELL_POISONS_MEMORY 1
#elif defined(__has_feature)
#define TOPCELL_POISONS_MEMORY __has_feature(address_sanitizer)
#endif
#if TOPCELL_POISONS_MEMORY
#include <sanitizer/asan_interface.h>
#endif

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

struct FreeBlock {
  FreeBlock* next;
};

struct ThreadCache {
  FreeBlock** lists;  // one for each small class. They lie elsewhere: see Note [Thread-local variables]
  size_t room;        // how many more bytes the lists may take
  bool started;
};
extern constinit thread_local ThreadCache thread_cache;

/// Tells AddressSanitizer which bytes of a kept block may be touched.
inline void mark([[maybe_unused]] void* block, [[maybe_unused]] size_t usable, [[maybe_unused]] size_t bytes) {
#if TOPCELL_POISONS_MEMORY
  ASAN_POISON_MEMORY_REGION(block, bytes);
  ASAN_UNPOISON_MEMORY_REGION(block, usable < sizeof(FreeBlock) ? sizeof(FreeBlock) : usable);
#endif
}

void* take_slowly(size_t bytes);
void give_slowly(void* block, size_t bytes) noexcept;

/// Null unless this thread has such a block at hand.
inline void* take_kept(size_t bytes) {
  if (bytes > small_limit) return nullptr;
  const int size_class = class_of(bytes);
  FreeBlock* block = thread_cache.lists[size_class];
  if (!block) return nullptr;
  thread_cache.lists[size_class] = block->next;
  thread_cache.room += class_bytes(size_class);
  mark(block, bytes, class_bytes(size_class));
  return block;
}

inline void give(void* block, size_t bytes) noexcept {
  if (bytes > small_limit || thread_cache.room < small_limit) return give_slowly(block, bytes);
  const int size_class = class_of(bytes);
  thread_cache.room -= class_bytes(size_class);
  mark(block, 0, class_bytes(size_class));
  static_cast<FreeBlock*>(block)->next = thread_cache.lists[size_class];
  thread_cache.lists[size_class] = static_cast<FreeBlock*>(block);
}

}  // namespace topcell::pool
