#pragma once

// What the distributions share.
//
// Note [A distribution's dtypes]
// A parameter that is a number is kept as a 0-d `float64`, so it has its digits beside a value of either dtype. A
// formula whose terms cancel, as those with `lgamma` do, makes all its operands `wide`. `Distribution` rounds each
// result.

#include <topcell/distributions/distribution.h>
#include <topcell/ops/activations.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/products.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/softmax.h>
#include <topcell/ops/special.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include <cmath>
#include <numbers>

#include "runtime/ops/elementwise.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/sizes.h"

namespace topcell::distributions {

using detail::Constraint;
using detail::Constraints;

/// log √(2π)
inline constexpr double log_root_two_pi = 0.91893853320467274178;

inline Tensor wide(const Operand& x) { return op::promoted(x, float64); }

/// A floating tensor stays the handle that it is.
Tensor kept_parameter(const Operand& parameter);
DType dtype_for(std::initializer_list<Operand> parameters, const DistributionOptions& options);

Constraint must_be_positive(const char* rule, const Tensor& value);
/// True where `x` is a number but no count.
Tensor is_no_count(const Tensor& x);

Tensor common_shape(const Tensor& a, const Tensor& b);
/// A shape without its last `count` sizes, and those sizes.
Tensor leading_sizes(const Tensor& shape, int count);
Tensor trailing_sizes(const Tensor& shape, int count);
/// The sum over the last `count` dimensions, which may be none.
Tensor sum_of_last(const Tensor& x, int count);

/// `float64` numbers in [0, 1), whose last digits decide how far a tail reaches.
Tensor fine_uniforms(const Tensor& shape, const SampleOptions& options);
/// `x`, held away from what `dtype` would round to 0; and from what it would round to 1.
Tensor above_zero(const Tensor& x, DType dtype);
Tensor below_one(const Tensor& x, DType dtype);

/// -infinity where `outside`, and otherwise `formula(value)`. In place of such a value the formula gets `inside`, so
/// that its gradient is finite, and ends as 0.
template <class Formula>
Tensor on_support(const Tensor& value, const Tensor& outside, double inside, const Formula& formula) {
  return where(outside, -INFINITY, formula(where(outside, inside, value)));
}

/// The logarithm of the beta function, of a pair or of the last dimension.
Tensor log_beta(const Tensor& a, const Tensor& b);
Tensor log_beta(const Tensor& concentration);

/// Half the logarithm of the determinant of L Lᵀ, and vᵀ (L Lᵀ)⁻¹ v for each vector v, where L is `factor`.
Tensor half_log_det(const Tensor& factor);
Tensor squared_mahalanobis(const Tensor& factor, const Tensor& vectors);

struct MeanAndVariance {
  Tensor mean;
  Tensor variance;
};

/// Those of the exponential of a normal number.
MeanAndVariance log_normal_moments(const MeanAndVariance& normal);

}  // namespace topcell::distributions
