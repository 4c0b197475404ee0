#pragma once

// Tensors that a formula filled, told from trained ones by their first elements.

#include <topcell/tensor.h>

namespace topcell::onnx {

bool has_infinity(const Tensor& tensor);
/// Zeros and one other number, which occurs more often than on a diagonal.
bool is_mask(const Tensor& tensor);
/// Sines, cosines or angles with a row for each position, or a list of the frequencies 1, r, r², ... that make them.
bool is_position_table(const Tensor& tensor);

}  // namespace topcell::onnx
