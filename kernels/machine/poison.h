#pragma once

// Tells AddressSanitizer which bytes of the memory that we keep may be touched. Without it, these do nothing.

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define TOPCELL_POISONS_MEMORY
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TOPCELL_POISONS_MEMORY
#endif
#endif
#ifdef TOPCELL_POISONS_MEMORY
#include <sanitizer/asan_interface.h>
#endif

namespace topcell::kernels {

#ifdef TOPCELL_POISONS_MEMORY
inline constexpr bool poisons_memory = true;
inline void poison(const void* memory, size_t bytes) { __asan_poison_memory_region(memory, bytes); }
inline void unpoison(const void* memory, size_t bytes) { __asan_unpoison_memory_region(memory, bytes); }
#else
inline constexpr bool poisons_memory = false;
inline void poison(const void* /*memory*/, size_t /*bytes*/) {}
inline void unpoison(const void* /*memory*/, size_t /*bytes*/) {}
#endif

}  // namespace topcell::kernels
