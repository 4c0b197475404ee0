#pragma once

// The part of the pool that the whole process shares.

#include <cstddef>

namespace topcell::pool {

/// For more than `small_limit` bytes. Null if there is no room.
void* take_large(size_t bytes);
/// Takes the `bytes` that were asked for.
void give_large(void* block, size_t bytes) noexcept;
/// Gives every idle one back to the system.
void release_large() noexcept;

}  // namespace topcell::pool
