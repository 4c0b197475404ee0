#include "science/densities.h"

#include <cfloat>

namespace topcell::distributions {

Tensor kept_parameter(const Operand& parameter) {
  const Tensor* given = parameter.tensor();
  return given && is_floating(given->dtype()) ? *given : wide(parameter);
}

DType dtype_for(std::initializer_list<Operand> parameters, const DistributionOptions& options) {
  const DType given = op::result_type(parameters);
  op::require(!is_complex(given), "a distribution's parameters must be real, not {}", given);
  const DType dtype = options.dtype.value_or(promote_types(op::as_floating(given), float32));
  op::require(dtype == float32 || dtype == float64, "a distribution's dtype is float32 or float64, not {}", dtype);
  return dtype;
}

Constraint must_be_positive(const char* rule, const Tensor& value) {
  return {rule, (value > 0) & (value < INFINITY), value};
}

Tensor is_no_count(const Tensor& x) { return (x < 0) | (x > floor(x)) | isinf(x); }

Tensor common_shape(const Tensor& a, const Tensor& b) { return op::broadcast_sizes(shape_of(a), shape_of(b)); }

Tensor leading_sizes(const Tensor& shape, int count) { return narrow(shape, 0, 0, shape.numel() - count); }
Tensor trailing_sizes(const Tensor& shape, int count) { return narrow(shape, 0, shape.numel() - count, count); }

Tensor sum_of_last(const Tensor& x, int count) {
  Ints dims;
  for (int dim = -count; dim < 0; ++dim) dims.push_back(dim);
  return count == 0 ? x : sum(x, dims);
}

Tensor fine_uniforms(const Tensor& shape, const SampleOptions& options) {
  return rand(shape, {float64, options.generator});
}

Tensor above_zero(const Tensor& x, DType dtype) { return clamp(x, dtype == float64 ? DBL_MIN : FLT_MIN); }
Tensor below_one(const Tensor& x, DType dtype) { return clamp(x, {}, 1 - (dtype == float64 ? 0x1p-53 : 0x1p-24)); }

Tensor log_beta(const Tensor& a, const Tensor& b) { return lgamma(a) + lgamma(b) - lgamma(a + b); }
Tensor log_beta(const Tensor& concentration) { return sum(lgamma(concentration), -1) - lgamma(sum(concentration, -1)); }

MeanAndVariance log_normal_moments(const MeanAndVariance& normal) {
  const Tensor centre = exp(normal.mean + normal.variance / 2);
  return {centre, expm1(normal.variance) * square(centre)};
}

}  // namespace topcell::distributions
