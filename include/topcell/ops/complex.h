#pragma once

/// \file
/// Complex tensors and their parts. As in PyTorch, the gradient of a real loss L by z = x + iy is ∂L/∂x + i ∂L/∂y.

#include <topcell/tensor.h>

namespace topcell {

/// `real` + i `imag`, of two tensors that broadcast and are both `float32` or both `float64`.
Tensor complex(Input real, const Tensor& imag);
/// A view of the real parts. A tensor that is not complex is its own.
Tensor real(Input input);
/// A view of the imaginary parts of a complex tensor.
Tensor imag(Input input);
/// x - iy for each x + iy. A tensor that is not complex is its own.
Tensor conj(Input input);
/// The angle of each element in radians, from -π to π. That of a negative real is π.
Tensor angle(Input input);

/// A view of a complex tensor with one more dimension, of size 2, for the real and the imaginary part.
Tensor view_as_real(Input input);
/// The inverse, for `float32` and `float64`. It is a copy unless `input` is contiguous, and aligned to 8 bytes.
Tensor view_as_complex(Input input);

}  // namespace topcell
