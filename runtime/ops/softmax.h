#pragma once

#include <topcell/tensor.h>

namespace topcell::op {

/// `softmax` along the last dimension, where a line of -inf alone gives zeros.
Tensor masked_softmax(const Tensor& scores);
/// The gradient of the input of `y = softmax(x, dim)`, in ops that can be differentiated again.
Tensor softmax_gradient(const Tensor& dy, const Tensor& y, int dim);
/// The same for `y = log_softmax(x, dim)`.
Tensor log_softmax_gradient(const Tensor& dy, const Tensor& y, int dim);

}  // namespace topcell::op
