#pragma once

#include <topcell/op.h>

namespace topcell::op {

/// Each line of a tensor at mean 0 and deviation 1, and its statistics, which keep their dimensions.
struct Standardized {
  Tensor normal;
  /// sqrt(variance + eps)
  Tensor deviation;
  Tensor mean;
  Tensor variance;
};

/// If not `centred`, the mean is taken as 0. `eps` is 0-d.
Standardized standardize(const Tensor& x, DimSet dims, bool centred, const Tensor& eps);
/// The gradient of `x` from that of `normal`, in ops that can be differentiated again.
Tensor standardize_gradient(const Tensor& d_normal, const Tensor& normal, const Tensor& deviation, DimSet dims,
                            bool centred);

}  // namespace topcell::op
