#pragma once

#include <cstdint>

namespace topcell {

/// The bytes that the pool has taken from the system, whether in use or kept for reuse.
int64_t pool_bytes();
/// Gives back every idle large block, and this thread's idle small ones.
void release_pool();

}  // namespace topcell
