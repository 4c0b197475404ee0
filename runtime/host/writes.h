#pragma once

#include <topcell/tensor.h>

namespace topcell {

/// Throws if `target` may not be overwritten now.
void require_writable(const Tensor& target);
/// Throws if a gradient would have to pass through a write of `source`.
void require_untracked_source(const Tensor& source);
/// Call before a kernel overwrites `target`: throws if that is not allowed, and otherwise counts the write.
void begin_write(const Tensor& target);
/// Writes `source`, which broadcasts to `target`. For one dtype it takes no memory, unless the two overlap.
void overwrite(const Tensor& target, const Tensor& source);

}  // namespace topcell
