// The continuous distributions whose support has an end.

#include <topcell/distributions/continuous.h>

#include "science/densities.h"
#include "science/sampling.h"

namespace topcell::distributions {

Uniform::Uniform(Operand low, Operand high, const DistributionOptions& options)
    : Distribution({"Uniform", dtype_for({low, high}, options)}), low(kept_parameter(low)), high(kept_parameter(high)) {
  validate(options);
}

Tensor Uniform::batch() const { return common_shape(low, high); }

Constraints Uniform::constraints() const {
  return {must_be_positive("high - low must be positive and finite", high - low)};
}

Tensor Uniform::draw(const Tensor& shape, const SampleOptions& options) const {
  const Tensor start = wide(low);
  const Tensor width = wide(high) - start;
  return start + width * fine_uniforms(shape, options);
}

Tensor Uniform::find_log_prob(const Tensor& value) const {
  // A draw that was rounded to the value's dtype lies between the ends that are rounded in the same way.
  const Tensor is_below = value < op::promoted(low, value.dtype());
  const Tensor outside = is_below | (value > op::promoted(high, value.dtype()));
  const Tensor inside = where(isnan(value), value, -find_entropy());
  return where(outside, -INFINITY, inside);
}

Tensor Uniform::find_mean() const { return (low + high) / 2; }
Tensor Uniform::find_variance() const { return square(high - low) / 12; }
Tensor Uniform::find_entropy() const { return log(high - low); }

Exponential::Exponential(Operand rate, const DistributionOptions& options)
    : Distribution({"Exponential", dtype_for({rate}, options)}), rate(kept_parameter(rate)) {
  validate(options);
}

Tensor Exponential::batch() const { return shape_of(rate); }
Constraints Exponential::constraints() const { return {must_be_positive("rate must be positive and finite", rate)}; }

Tensor Exponential::draw(const Tensor& shape, const SampleOptions& options) const {
  return -log1p(-fine_uniforms(shape, options)) / rate;
}

Tensor Exponential::find_log_prob(const Tensor& value) const {
  return on_support(value, (value < 0) | isinf(value), 1, [&](const Tensor& x) { return log(rate) - rate * x; });
}

Tensor Exponential::find_mean() const { return 1 / rate; }
Tensor Exponential::find_variance() const { return square(1 / rate); }
Tensor Exponential::find_entropy() const { return 1 - log(rate); }

Gamma::Gamma(Operand concentration, Operand rate, const DistributionOptions& options)
    : Distribution({"Gamma", dtype_for({concentration, rate}, options)}),
      concentration(kept_parameter(concentration)),
      rate(kept_parameter(rate)) {
  validate(options);
}

Tensor Gamma::batch() const { return common_shape(concentration, rate); }

Constraints Gamma::constraints() const {
  return {must_be_positive("concentration must be positive and finite", concentration),
          must_be_positive("rate must be positive and finite", rate)};
}

Tensor Gamma::draw(const Tensor& shape, const SampleOptions& options) const {
  return above_zero(exp(op::log_gamma_draws(concentration, shape, options.generator)) / rate, dtype());
}

Tensor Gamma::find_log_prob(const Tensor& value) const {
  const Tensor a = wide(concentration);
  const Tensor b = wide(rate);
  const Tensor constant = a * log(b) - lgamma(a);
  return on_support(wide(value), (value < 0) | isinf(value), 1,
                    [&](const Tensor& x) { return xlogy(a - 1, x) - b * x + constant; });
}

Tensor Gamma::find_mean() const { return concentration / rate; }
Tensor Gamma::find_variance() const { return concentration / rate / rate; }

Tensor Gamma::find_entropy() const {
  const Tensor a = wide(concentration);
  return a + lgamma(a) + (1 - a) * digamma(a) - log(wide(rate));
}

Beta::Beta(Operand concentration1, Operand concentration0, const DistributionOptions& options)
    : Distribution({"Beta", dtype_for({concentration1, concentration0}, options)}),
      concentration1(kept_parameter(concentration1)),
      concentration0(kept_parameter(concentration0)) {
  validate(options);
}

Tensor Beta::batch() const { return common_shape(concentration1, concentration0); }

Constraints Beta::constraints() const {
  return {must_be_positive("concentration1 must be positive and finite", concentration1),
          must_be_positive("concentration0 must be positive and finite", concentration0)};
}

// The share of the first of two gamma draws.
Tensor Beta::draw(const Tensor& shape, const SampleOptions& options) const {
  const Tensor first = op::log_gamma_draws(concentration1, shape, options.generator);
  const Tensor second = op::log_gamma_draws(concentration0, shape, options.generator);
  return below_one(above_zero(sigmoid(first - second), dtype()), dtype());
}

Tensor Beta::find_log_prob(const Tensor& value) const {
  const Tensor a = wide(concentration1);
  const Tensor b = wide(concentration0);
  return on_support(wide(value), (value < 0) | (value > 1), 0.5,
                    [&](const Tensor& x) { return xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta(a, b); });
}

Tensor Beta::find_mean() const { return concentration1 / (concentration1 + concentration0); }

Tensor Beta::find_variance() const {
  const Tensor total = concentration1 + concentration0;
  return concentration1 / total * (concentration0 / total) / (total + 1);
}

Tensor Beta::find_entropy() const {
  const Tensor a = wide(concentration1);
  const Tensor b = wide(concentration0);
  return log_beta(a, b) - (a - 1) * digamma(a) - (b - 1) * digamma(b) + (a + b - 2) * digamma(a + b);
}

}  // namespace topcell::distributions
