#pragma once

#include <topcell/tensor.h>

namespace topcell {

/// Writes `source`, which broadcasts to `target`. For one dtype it takes no memory, unless the two overlap.
void overwrite(const Tensor& target, const Tensor& source);

}  // namespace topcell
