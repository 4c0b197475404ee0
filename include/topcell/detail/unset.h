#pragma once

#include <topcell/tensor.h>

namespace topcell::detail {

/// A contiguous tensor whose elements are not set. The system gives it memory only as they are written.
Tensor unset_tensor(DType dtype, const Ints& shape);

}  // namespace topcell::detail
