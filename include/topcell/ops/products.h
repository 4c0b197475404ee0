#pragma once

/// \file
/// Matrix products.

#include <topcell/tensor.h>

namespace topcell {

/// The matrix product of the last two dimensions; the others broadcast. A 1-d operand is a row or a column.
Tensor matmul(Input input, const Tensor& other);
/// `input · transpose(weight) + bias`, for a `weight` of shape [out, in].
Tensor linear(Input input, const Tensor& weight, const Tensor& bias = {});
/// The sum of the products of two vectors of one length.
Tensor dot(Input input, const Tensor& tensor);
/// The product of each element of one vector with each of another, as a matrix.
Tensor outer(Input input, Input vec2);

}  // namespace topcell
