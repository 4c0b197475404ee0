#pragma once

/// \file
/// Sums and means.

#include <topcell/tensor.h>

namespace topcell {

/// The sum over `dims`, or with none over all. Integers and booleans give `int64`.
Tensor sum(Input input, const Ints& dims = {}, bool keepdim = false);
/// The mean of a floating tensor over `dims`, or with none over all.
Tensor mean(Input input, const Ints& dims = {}, bool keepdim = false);
/// Sums `input` down to a shape that broadcasts to its own.
Tensor sum_to_size(Input input, const Sizes& shape);

}  // namespace topcell
