#include <topcell/creation.h>
#include <topcell/distributions/continuous.h>

#include "science/densities.h"
#include "science/sampling.h"

namespace topcell::distributions {
namespace {

Tensor standardized(const LocationScale& d, const Tensor& x) { return (x - d.loc) / d.scale; }
Tensor placed(const LocationScale& d, const Tensor& z) { return d.loc + d.scale * z; }

Tensor normal_draws(const LocationScale& d, const Tensor& shape, const SampleOptions& options) {
  return placed(d, randn(shape, {d.dtype(), options.generator}));
}

Tensor normal_log_prob(const LocationScale& d, const Tensor& x) {
  const Tensor exponent = -0.5 * square(standardized(d, x));
  return exponent - (log(d.scale) + log_root_two_pi);
}

Tensor normal_entropy(const LocationScale& d) { return log(d.scale) + (0.5 + log_root_two_pi); }

/// The logarithm of the integral of (1 + z² / df)^(-(df + 1) / 2).
Tensor student_log_integral(const Tensor& df) { return 0.5 * log(df) + log_beta(df / 2, wide(0.5)); }

}  // namespace

LocationScale::LocationScale(const Traits& traits, Operand location, Operand stretch)
    : Distribution(traits), loc(kept_parameter(location)), scale(kept_parameter(stretch)) {}

Tensor LocationScale::batch() const { return common_shape(loc, scale); }

Constraints LocationScale::constraints() const {
  return {{"loc must be finite", isfinite(loc), loc}, must_be_positive("scale must be positive and finite", scale)};
}

Normal::Normal(Operand loc, Operand scale, const DistributionOptions& options)
    : LocationScale({"Normal", dtype_for({loc, scale}, options)}, loc, scale) {
  validate(options);
}

Tensor Normal::draw(const Tensor& shape, const SampleOptions& options) const {
  return normal_draws(*this, shape, options);
}
Tensor Normal::find_log_prob(const Tensor& value) const { return normal_log_prob(*this, value); }
Tensor Normal::find_mean() const { return loc; }
Tensor Normal::find_variance() const { return square(scale); }
Tensor Normal::find_entropy() const { return normal_entropy(*this); }

LogNormal::LogNormal(Operand loc, Operand scale, const DistributionOptions& options)
    : LocationScale({"LogNormal", dtype_for({loc, scale}, options)}, loc, scale) {
  validate(options);
}

Tensor LogNormal::draw(const Tensor& shape, const SampleOptions& options) const {
  return above_zero(exp(normal_draws(*this, shape, options)), dtype());
}

Tensor LogNormal::find_log_prob(const Tensor& value) const {
  return on_support(value, value <= 0, 1, [&](const Tensor& x) {
    const Tensor log_x = log(x);
    return normal_log_prob(*this, log_x) - log_x;
  });
}

Tensor LogNormal::find_mean() const { return log_normal_moments({loc, square(scale)}).mean; }
Tensor LogNormal::find_variance() const { return log_normal_moments({loc, square(scale)}).variance; }
Tensor LogNormal::find_entropy() const { return normal_entropy(*this) + loc; }

Laplace::Laplace(Operand loc, Operand scale, const DistributionOptions& options)
    : LocationScale({"Laplace", dtype_for({loc, scale}, options)}, loc, scale) {
  validate(options);
}

// The first bit of a uniform number picks the side, and the others give an exponential draw.
Tensor Laplace::draw(const Tensor& shape, const SampleOptions& options) const {
  const Tensor doubled = 2 * fine_uniforms(shape, options);
  const Tensor left = log1p(-frac(doubled));
  return placed(*this, where(doubled < 1, left, -left));
}

Tensor Laplace::find_log_prob(const Tensor& value) const { return -abs(standardized(*this, value)) - log(2 * scale); }
Tensor Laplace::find_mean() const { return loc; }
Tensor Laplace::find_variance() const { return 2 * square(scale); }
Tensor Laplace::find_entropy() const { return 1 + log(2 * scale); }

Cauchy::Cauchy(Operand loc, Operand scale, const DistributionOptions& options)
    : LocationScale({"Cauchy", dtype_for({loc, scale}, options)}, loc, scale) {
  validate(options);
}

Tensor Cauchy::draw(const Tensor& shape, const SampleOptions& options) const {
  return placed(*this, tan(std::numbers::pi * (fine_uniforms(shape, options) - 0.5)));
}

Tensor Cauchy::find_log_prob(const Tensor& value) const {
  return -log1p(square(standardized(*this, value))) - log(std::numbers::pi * scale);
}

Tensor Cauchy::find_mean() const { return scalar(NAN); }
Tensor Cauchy::find_variance() const { return scalar(INFINITY); }
Tensor Cauchy::find_entropy() const { return log(4 * std::numbers::pi * scale); }

StudentT::StudentT(Operand df, Operand loc, Operand scale, const DistributionOptions& options)
    : LocationScale({"StudentT", dtype_for({df, loc, scale}, options)}, loc, scale), df(kept_parameter(df)) {
  validate(options);
}

Tensor StudentT::batch() const { return op::broadcast_sizes(shape_of(df), LocationScale::batch()); }

Constraints StudentT::constraints() const {
  Constraints all_three = LocationScale::constraints();
  all_three.push_back(must_be_positive("df must be positive and finite", df));
  return all_three;
}

// A normal draw, over the root of a gamma draw whose mean is 1.
Tensor StudentT::draw(const Tensor& shape, const SampleOptions& options) const {
  const Tensor half = wide(df) / 2;
  const Tensor log_precision = op::log_gamma_draws(half, shape, options.generator) - log(half);
  const Tensor normal = randn(shape, {float64, options.generator});
  return placed(*this, normal * exp(-0.5 * log_precision));
}

Tensor StudentT::find_log_prob(const Tensor& value) const {
  const Tensor unscaled = -0.5 * (df + 1) * log1p(square(standardized(*this, value)) / df);
  return unscaled - (log(scale) + student_log_integral(wide(df)));
}

Tensor StudentT::find_mean() const { return where(df > 1, loc, NAN); }

Tensor StudentT::find_variance() const {
  const Tensor is_finite = df > 2;
  const Tensor finite = square(scale) * df / where(is_finite, df - 2, 1);
  return where(is_finite, finite, where(df > 1, INFINITY, NAN));
}

Tensor StudentT::find_entropy() const {
  const Tensor n = wide(df);
  const Tensor power = (n + 1) / 2;
  return log(scale) + power * (digamma(power) - digamma(n / 2)) + student_log_integral(n);
}

}  // namespace topcell::distributions
