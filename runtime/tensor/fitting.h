#pragma once

// Whether a number is within a dtype's range. Rounding it, or dropping its fraction, is no fault.

#include <topcell/tensor.h>

namespace topcell {

bool fits_in(Scalar number, DType dtype);
/// Whether every number of `narrow` fits in `wide`.
bool spans(DType wide, DType narrow);

void require_fit(Scalar number, DType dtype);
/// A contiguous copy in `dtype`, made without an op. An element that does not fit is an error.
Tensor fitting_copy(const Tensor& tensor, DType dtype);

}  // namespace topcell
