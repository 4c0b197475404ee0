#pragma once

/// \file
/// Conversions and copies.

#include <topcell/tensor.h>

namespace topcell {

/// `input` in another dtype. In its own dtype it is a view.
Tensor to(Input input, DType dtype);
/// A contiguous copy.
Tensor clone(Input input);
/// A view if `input` is contiguous, and otherwise a copy that is.
Tensor contiguous(Input input);
/// A view through which no gradient flows.
Tensor detach(Input input);

}  // namespace topcell
