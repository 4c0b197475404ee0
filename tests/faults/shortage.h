#pragma once

// This program has its own `operator new`, which is also where the pool gets its blocks.

#include <topcell/tensor.h>

#include <functional>

namespace topcell::testing {

/// Takes step `i` of a run. After a failure it is called again, and must give what it would have given.
using Steps = std::function<Tensors(int i)>;

/// For every n, takes `steps` steps of a new run while its n-th allocation fails: once alone, and once with all that
/// follow it in that step. That step must throw, every result must have the bits of an undisturbed run's, and no block
/// may be left.
void fail_each_allocation(int steps, const std::function<Steps()>& start);

}  // namespace topcell::testing
