#include <topcell/creation.h>
#include <topcell/distributions/discrete.h>

#include "science/densities.h"
#include "science/sampling.h"

namespace topcell {

detail::Constraint detail::Chance::constraint() const {
  if (is_logit) return {"logits must be numbers", ~isnan(given), given};
  return {"probs must be from 0 to 1", (given >= 0) & (given <= 1), given};
}

Tensor detail::Chance::of_success() const { return is_logit ? sigmoid(given) : given; }
Tensor detail::Chance::of_failure() const { return is_logit ? sigmoid(-given) : 1 - given; }
Tensor detail::Chance::logit() const { return is_logit ? given : topcell::logit(given); }

Tensor detail::Chance::log_likelihood(const Tensor& successes, const Tensor& failures) const {
  const Tensor x = op::promoted(given, promote_types(given.dtype(), successes.dtype()));
  if (!is_logit) return xlogy(successes, x) + xlog1py(failures, -x);
  return op::weigh(successes, logsigmoid(x)) + op::weigh(failures, logsigmoid(-x));
}

namespace distributions {

Bernoulli::Bernoulli(Operand probs, const DistributionOptions& options) : Bernoulli(probs, false, options) {}
Bernoulli Bernoulli::from_logits(Operand logits, const DistributionOptions& options) { return {logits, true, options}; }

Bernoulli::Bernoulli(Operand given, bool is_logit, const DistributionOptions& options)
    : Distribution({.name = "Bernoulli", .dtype = dtype_for({given}, options), .has_rsample = false}),
      chance_{kept_parameter(given), is_logit} {
  validate(options);
}

Tensor Bernoulli::batch() const { return shape_of(chance_.given); }
Constraints Bernoulli::constraints() const { return {chance_.constraint()}; }

Tensor Bernoulli::draw(const Tensor& shape, const SampleOptions& options) const {
  return fine_uniforms(shape, options) < probs();
}

Tensor Bernoulli::find_log_prob(const Tensor& value) const {
  const Tensor outside = abs(value * (1 - value)) > 0;
  return on_support(value, outside, 0, [&](const Tensor& x) { return chance_.log_likelihood(x, 1 - x); });
}

Tensor Bernoulli::find_mean() const { return probs(); }
Tensor Bernoulli::find_variance() const { return probs() * chance_.of_failure(); }
Tensor Bernoulli::find_entropy() const { return -chance_.log_likelihood(probs(), chance_.of_failure()); }

Binomial::Binomial(Operand total_count, Operand probs, const DistributionOptions& options)
    : Binomial(total_count, probs, false, options) {}

Binomial Binomial::from_logits(Operand total_count, Operand logits, const DistributionOptions& options) {
  return {total_count, logits, true, options};
}

Binomial::Binomial(Operand trials, Operand given, bool is_logit, const DistributionOptions& options)
    : Distribution({.name = "Binomial", .dtype = dtype_for({trials, given}, options), .has_rsample = false}),
      total_count(kept_parameter(trials)),
      chance_{kept_parameter(given), is_logit} {
  validate(options);
}

Tensor Binomial::batch() const { return common_shape(total_count, chance_.given); }

Constraints Binomial::constraints() const {
  const Tensor is_count = ~(is_no_count(total_count) | isnan(total_count));
  return {{"total_count must be a whole number from 0 on", is_count, total_count}, chance_.constraint()};
}

Tensor Binomial::draw(const Tensor& shape, const SampleOptions& options) const {
  const detail::Chance precise{wide(chance_.given), chance_.is_logit};
  return op::binomial_draws(total_count, precise.of_success(), shape, options.generator);
}

Tensor Binomial::find_log_prob(const Tensor& value) const {
  const Tensor n = wide(total_count);
  const Tensor count = wide(value);
  return on_support(count, is_no_count(count) | (count > n), 0, [&](const Tensor& k) {
    const Tensor log_orders = lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1);
    return log_orders + chance_.log_likelihood(k, n - k);
  });
}

Tensor Binomial::find_mean() const { return total_count * probs(); }
Tensor Binomial::find_variance() const { return total_count * probs() * chance_.of_failure(); }

Tensor Binomial::find_entropy() const {
  // The 0 serves an empty batch.
  const Tensor most = amax(cat({flatten(detach(wide(total_count))), zeros(1, {float64})}));
  Tensor counts = arange(to(most, int64) + 1, {.dtype = float64});
  for (int64_t dim = batch().numel(); dim > 0; --dim) counts = unsqueeze(counts, -1);
  const Tensor log_chances = find_log_prob(counts);
  return -sum(op::weigh(exp(log_chances), log_chances), 0);
}

Categorical::Categorical(Input probs, const DistributionOptions& options) : Categorical(probs, false, options) {}
Categorical Categorical::from_logits(Input logits, const DistributionOptions& options) {
  return {logits, true, options};
}

Categorical::Categorical(Input given, bool is_logit, const DistributionOptions& options)
    : Distribution({.name = "Categorical", .dtype = dtype_for({*given}, options), .has_rsample = false}),
      given_(kept_parameter(*given)),
      is_logit_(is_logit) {
  const op::Call scope(name(), given);
  op::require(given->rank() > 0, "needs a dimension for the categories");
  validate(options);
}

Tensor Categorical::probs() const { return is_logit_ ? softmax(given_, -1) : given_ / sum(given_, -1, true); }

Tensor Categorical::logits() const {
  if (is_logit_) return log_softmax(given_, -1);
  const Tensor chances = probs();
  return on_support(chances, chances == 0, 1, [](const Tensor& p) { return log(p); });
}

Tensor Categorical::batch() const { return leading_sizes(shape_of(given_), 1); }

Constraints Categorical::constraints() const {
  const Tensor largest = amax(given_, -1);
  if (is_logit_) return {{"the largest of logits must be finite", isfinite(largest), largest}};
  const Tensor least = amin(given_, -1);
  return {{"the least of probs must be 0 or more", least >= 0, least},
          must_be_positive("the largest of probs must be positive and finite", largest)};
}

// `multinomial` takes a matrix, and draws one position or more from each row.
Tensor Categorical::draw(const Tensor& shape, const SampleOptions& options) const {
  const int batch_rank = given_.rank() - 1;
  const Tensor given = probs();
  // It would refuse the whole batch for one invalid member.
  const Tensor usable = where((given >= 0) & (given <= 1), given, 1);
  const Tensor chances = expand(usable, {trailing_sizes(shape, batch_rank), -1});
  const Tensor rows = flatten(unsqueeze(chances, 0), 0, -2);
  const Tensor count = size_of(expand(scalar(0), leading_sizes(shape, batch_rank)));
  const Tensor positions = multinomial(rows, maximum(count, 1), {true, options.generator});
  return reshape(transpose(narrow(positions, 1, 0, count)), shape);
}

Tensor Categorical::find_log_prob(const Tensor& value) const {
  const Tensor x = wide(value);
  const Tensor outside = is_no_count(x) | (x >= size_of(given_, -1));
  const Tensor positions = to(where(outside | isnan(x), 0, detach(x)), int64);
  const Tensor shape = op::broadcast_sizes(shape_of(x), batch());
  const Tensor table = expand(logits(), {shape, -1});
  const Tensor picked = select(gather(table, -1, unsqueeze(expand(positions, shape), -1)), -1, 0);
  return where(outside, -INFINITY, where(isnan(x), NAN, picked));
}

Tensor Categorical::find_mean() const { return sum(probs() * arange(size_of(given_, -1)), -1); }

Tensor Categorical::find_variance() const {
  const Tensor deviations = arange(size_of(given_, -1)) - unsqueeze(find_mean(), -1);
  return sum(probs() * square(deviations), -1);
}

Tensor Categorical::find_entropy() const { return -sum(op::weigh(probs(), logits()), -1); }

Poisson::Poisson(Operand rate, const DistributionOptions& options)
    : Distribution({.name = "Poisson", .dtype = dtype_for({rate}, options), .has_rsample = false}),
      rate(kept_parameter(rate)) {
  validate(options);
}

Tensor Poisson::batch() const { return shape_of(rate); }

Constraints Poisson::constraints() const {
  return {{"rate must be finite and 0 or more", (rate >= 0) & isfinite(rate), rate}};
}

Tensor Poisson::draw(const Tensor& shape, const SampleOptions& options) const {
  return op::poisson_draws(rate, shape, options.generator);
}

Tensor Poisson::find_log_prob(const Tensor& value) const {
  const Tensor expected = wide(rate);
  return on_support(wide(value), is_no_count(value), 0,
                    [&](const Tensor& k) { return xlogy(k, expected) - expected - lgamma(k + 1); });
}

Tensor Poisson::find_mean() const { return rate; }
Tensor Poisson::find_variance() const { return rate; }

}  // namespace distributions
}  // namespace topcell
