#pragma once

#include <topcell/tensor.h>

namespace topcell::op {

/// Along `dim`, the last entry of y is 0, and y[i - 1] = a[i] y[i] + b[i].
Tensor backward_recurrence(const Tensor& a, const Tensor& b, int dim);
/// The terms that make a recurrence a product. They are -0, since adding +0 would change the sign of a zero.
Tensor neutral_terms(const Tensor& like);

}  // namespace topcell::op
