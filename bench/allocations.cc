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

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t nmemb, size_t size);
void* __libc_realloc(void* ptr, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return counted(__libc_malloc(size)); }
void* calloc(size_t nmemb, size_t size) noexcept { return counted(__libc_calloc(nmemb, size)); }
void* realloc(void* ptr, size_t size) noexcept { return counted(__libc_realloc(ptr, size)); }
void* memalign(size_t alignment, size_t size) noexcept { return counted(__libc_memalign(alignment, size)); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** memptr, size_t alignment, size_t size) noexcept {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* block = memalign(alignment, size);
  if (!block) return ENOMEM;
  *memptr = block;
  return 0;
}
}
