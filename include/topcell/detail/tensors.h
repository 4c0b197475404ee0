#pragma once

// What the core and the parts that are built on the installed headers both ask of a tensor.

#include <topcell/tensor.h>

namespace topcell::detail {

/// Whether it stands for a value of a trace, and has no elements.
inline bool is_placeholder(const Tensor& tensor) { return tensor.body().role == Role::placeholder; }

/// Whether a tape or forward mode would record an op on it now.
bool needs_derivative(const Tensor& tensor);

/// A half as `float32`, for a formula that should round only once. Any other tensor stays as it is.
inline Tensor widened(const Tensor& tensor) { return is_half(tensor.dtype()) ? tensor.to(float32) : tensor; }

}  // namespace topcell::detail
