#include <topcell/distributions/multivariate.h>

#include "science/densities.h"
#include "science/sampling.h"

namespace topcell::distributions {

Dirichlet::Dirichlet(Input concentration, const DistributionOptions& options)
    : Distribution({.name = "Dirichlet", .dtype = dtype_for({*concentration}, options), .event_rank = 1}),
      concentration(kept_parameter(*concentration)) {
  const op::Call scope(name(), concentration);
  op::require(concentration->rank() > 0, "needs a dimension for the shares");
  validate(options);
}

Tensor Dirichlet::batch() const { return leading_sizes(shape_of(concentration), 1); }
Tensor Dirichlet::event() const { return trailing_sizes(shape_of(concentration), 1); }

Constraints Dirichlet::constraints() const {
  return {must_be_positive("the least concentration must be positive and finite", amin(concentration, -1)),
          must_be_positive("the largest concentration must be positive and finite", amax(concentration, -1))};
}

// The shares of gamma draws.
Tensor Dirichlet::draw(const Tensor& shape, const SampleOptions& options) const {
  const Tensor logs = op::log_gamma_draws(concentration, Sizes{shape, event()}.tensor(), options.generator);
  return below_one(above_zero(softmax(logs, -1), dtype()), dtype());
}

Tensor Dirichlet::find_log_prob(const Tensor& value) const {
  const Tensor a = wide(concentration);
  const Tensor shares = wide(value);
  // Shares that were rounded to `float32` many times still count as adding up to 1.
  const Tensor misses_one = abs(sum(shares, -1) - 1) > 1e-4;
  const Tensor outside = misses_one | any(shares < 0, -1);
  const Tensor x = where(unsqueeze(outside, -1), 1, shares);
  const Tensor unscaled = sum(xlogy(a - 1, x), -1);
  return where(outside, -INFINITY, unscaled - log_beta(a));
}

Tensor Dirichlet::find_mean() const { return concentration / sum(concentration, -1, true); }

Tensor Dirichlet::find_variance() const {
  const Tensor a = wide(concentration);
  const Tensor total = sum(a, -1, true);
  return a / total * ((total - a) / total) / (total + 1);
}

Tensor Dirichlet::find_entropy() const {
  const Tensor a = wide(concentration);
  const Tensor mean_logs = digamma(a) - digamma(sum(a, -1, true));
  return log_beta(a) - sum((a - 1) * mean_logs, -1);
}

}  // namespace topcell::distributions
