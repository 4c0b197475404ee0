#pragma once

#include <cstdint>

namespace topcell::bench {

/// How often any thread has called `malloc` or its kin, as `operator new` does. Linking this replaces those functions.
int64_t allocation_count();

}  // namespace topcell::bench
