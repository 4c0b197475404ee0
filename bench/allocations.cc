#include "bench/allocations.h"

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstddef>

namespace {

constinit std::atomic<int64_t> calls{0};

void* counted(void* block) {
  calls.fetch_add(1, std::memory_order_relaxed);
  return block;
}

}  // namespace

int64_t topcell::bench::allocation_count() { return calls.load(std::memory_order_relaxed); }

// A program's own definitions come before glibc's, in every shared library too. The blocks are still glibc's to free.
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) noexcept { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* block, size_t bytes) noexcept { return counted(__libc_realloc(block, bytes)); }
void* memalign(size_t alignment, size_t bytes) noexcept { return counted(__libc_memalign(alignment, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }

int posix_memalign(void** result, size_t alignment, size_t bytes) noexcept {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* block = memalign(alignment, bytes);
  if (!block) return ENOMEM;
  *result = block;
  return 0;
}
}
