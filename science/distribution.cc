#include <topcell/creation.h>
#include <topcell/scopes.h>

#include "science/densities.h"
#include "science/sampling.h"

namespace topcell::distributions {

void Distribution::validate(const DistributionOptions& options) const {
  if (!options.validate) return;
  const op::Call scope(name(), Location{});
  const Pause pause;
  // Finding the shape checks that the parameters broadcast.
  batch();
  for (const auto& [rule, holds, value] : constraints()) op::require_everywhere(holds, value, name(), rule);
}

Tensor Distribution::is_valid() const {
  const op::Call scope(name(), Location{});
  const Pause pause;
  Tensor valid = expand(scalar(true), batch());
  for (const Constraint& constraint : constraints()) valid &= constraint.holds;
  return valid;
}

Tensor Distribution::draw_from(const Distribution& other, const Tensor& shape, const SampleOptions& options) {
  const Tensor draws = other.draw(shape, options);
  return draws.dtype() == int64 ? draws : op::promoted(draws, other.dtype());
}

Tensor Distribution::sample(const Sizes& sample_shape, const SampleOptions& options) const {
  const op::TransparentCall scope(name(), Location{}, sample_shape);
  const Pause pause;
  return draw_from(*this, Sizes{sample_shape.tensor(), batch()}.tensor(), options);
}

Tensor Distribution::rsample(const Sizes& sample_shape, const SampleOptions& options) const {
  const op::TransparentCall scope(name(), Location{}, sample_shape);
  op::require(has_rsample(), "has no rsample, since its draws jump; use sample, and the gradient of log_prob");
  return draw_from(*this, Sizes{sample_shape.tensor(), batch()}.tensor(), options);
}

Tensor Distribution::log_prob(Operand value) const {
  const op::TransparentCall scope(name(), value);
  const DType given = value.tensor() ? value.tensor()->dtype() : value.number().dtype();
  op::require(!is_complex(given), "is not defined for {}", given);
  const bool is_real = value.tensor() && is_floating(given);
  const DType result_dtype = is_real ? promote_types(dtype(), given) : dtype();
  Tensor x = op::promoted(value, is_real ? result_dtype : float64);
  if (event_rank() != 0) x = op::ending_with(x, event(), op::Checked::input);
  return op::promoted(find_log_prob(x), result_dtype);
}

Tensor Distribution::mean() const {
  const op::TransparentCall scope(name(), Location{});
  const Tensor found = op::promoted(find_mean(), dtype());
  return expand(found, {batch(), event()});
}

Tensor Distribution::variance() const {
  const op::TransparentCall scope(name(), Location{});
  const Tensor found = op::promoted(find_variance(), dtype());
  return expand(found, {batch(), event()});
}

Tensor Distribution::stddev() const { return sqrt(variance()); }

Tensor Distribution::entropy() const {
  const op::TransparentCall scope(name(), Location{});
  const Tensor found = op::promoted(find_entropy(), dtype());
  return expand(found, batch());
}

Tensor Distribution::batch_shape() const { return batch(); }
Tensor Distribution::event_shape() const { return event(); }

Tensor Distribution::event() const { return Sizes().tensor(); }

Tensor Distribution::find_entropy() const { op::fail("has no formula for its entropy"); }

}  // namespace topcell::distributions
