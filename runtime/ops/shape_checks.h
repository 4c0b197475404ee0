#pragma once

// A composed op reads no size, so it checks an operand's shape with a node, which gives a view of that operand.

#include <topcell/tensor.h>

namespace topcell::op {

/// What a message calls the operand.
enum class Checked { input, target, weight, pos_weight, bias, running_mean, running_var, mask };

/// `operand`, which must have that shape.
Tensor with_shape(const Tensor& operand, const Sizes& shape, Checked what);
/// `operand`, whose shape must end with those sizes.
Tensor ending_with(const Tensor& operand, const Sizes& sizes, Checked what);
/// `operand`, which must broadcast to that shape.
Tensor broadcasting_to(const Tensor& operand, const Sizes& shape, Checked what);
/// `operand`, which has the dtype of `input` and a number for each entry along its `dim`, shaped to broadcast to it.
Tensor along_dim(const Tensor& operand, const Tensor& input, int dim, Checked what);

}  // namespace topcell::op
