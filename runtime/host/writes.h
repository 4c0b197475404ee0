#pragma once

#include <topcell/tensor.h>

namespace topcell {

/// Throws if `target` may not be overwritten now.
void require_writable(const Tensor& target);
/// Call before a kernel overwrites `target`: throws if that is not allowed, and otherwise counts the write.
void begin_write(const Tensor& target);
/// Writes `source`, which broadcasts to `target`. For one dtype it takes no memory, unless the two overlap.
void overwrite(const Tensor& target, const Tensor& source);

}  // namespace topcell
