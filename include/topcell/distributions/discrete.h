#pragma once

/// \file
/// Distributions of one whole number. Draws are floating, but for a `Categorical`'s.

#include <topcell/distributions/distribution.h>

namespace topcell::detail {

/// The chance of success, kept in the form in which it was given.
struct Chance {
  Tensor given;
  bool is_logit;

  Constraint constraint() const;
  Tensor of_success() const;
  Tensor of_failure() const;
  Tensor logit() const;
  /// The log of the chance of so many successes and failures in one order. A count of 0 adds nothing.
  Tensor log_likelihood(const Tensor& successes, const Tensor& failures) const;
};

}  // namespace topcell::detail

namespace topcell::distributions {

/// 1 for a success, and otherwise 0.
class Bernoulli final : public Distribution {
 public:
  /// From the chance of success, in [0, 1].
  explicit Bernoulli(Operand probs, const DistributionOptions& options = {});
  /// From the logit of that chance.
  static Bernoulli from_logits(Operand logits, const DistributionOptions& options = {});

  /// The chance of success.
  Tensor probs() const { return chance_.of_success(); }
  /// Its logit.
  Tensor logits() const { return chance_.logit(); }
  /// \private
  const detail::Chance& chance() const { return chance_; }

 private:
  Bernoulli(Operand given, bool is_logit, const DistributionOptions& options);

  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;

  detail::Chance chance_;
};

/// The number of successes in independent trials. `entropy` adds up a term for each possible number.
class Binomial final : public Distribution {
 public:
  /// From the chance of success, in [0, 1].
  Binomial(Operand total_count, Operand probs, const DistributionOptions& options = {});
  /// From the logit of that chance.
  static Binomial from_logits(Operand total_count, Operand logits, const DistributionOptions& options = {});

  /// The chance of success.
  Tensor probs() const { return chance_.of_success(); }
  /// Its logit.
  Tensor logits() const { return chance_.logit(); }
  /// \private
  const detail::Chance& chance() const { return chance_; }

  Tensor total_count;  ///< The number of trials.

 private:
  Binomial(Operand trials, Operand given, bool is_logit, const DistributionOptions& options);

  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;

  detail::Chance chance_;
};

/// An `int64` position along the last dimension of its parameter. `mean` and `variance` are those of that position.
class Categorical final : public Distribution {
 public:
  /// From weights that are not negative, and need not add up to 1.
  explicit Categorical(Input probs, const DistributionOptions& options = {});
  /// From the logarithms of such weights.
  static Categorical from_logits(Input logits, const DistributionOptions& options = {});

  /// The chance of each position.
  Tensor probs() const;
  /// Its logarithm.
  Tensor logits() const;

 private:
  Categorical(Input given, bool is_logit, const DistributionOptions& options);

  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;

  Tensor given_;
  bool is_logit_;
};

/// The number of independent events in a unit of time. It has no `entropy`.
class Poisson final : public Distribution {
 public:
  /// The mean and the variance are `rate`.
  explicit Poisson(Operand rate, const DistributionOptions& options = {});

  Tensor rate;  ///< Finite, and not negative.

 private:
  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
};

}  // namespace topcell::distributions
