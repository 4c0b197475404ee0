#pragma once

// Where the pool and the kernels' scratch get their memory: the host's allocator, under the host's limit.

#include <cstddef>
#include <string>

namespace topcell::kernels {

/// Aligned to 64 bytes; `bytes` is a multiple of that. Null if there is no room even once idle blocks are released.
void* take_from_system(size_t bytes);
void give_to_system(void* block, size_t bytes) noexcept;
/// Why `take_from_system` gave null.
std::string shortage_text(size_t bytes);

}  // namespace topcell::kernels
