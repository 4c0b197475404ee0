#pragma once

/// \file
/// Distributions of a vector.

#include <topcell/distributions/distribution.h>

namespace topcell::distributions {

/// A normal distribution of `n` numbers. Each call factors the matrix anew, unless it was given as a factor.
class MultivariateNormal final : public Distribution {
 public:
  /// From a mean [..., n], and a positive definite matrix [..., n, n] of which only the lower triangle is read.
  MultivariateNormal(Input loc, const Tensor& covariance_matrix, const DistributionOptions& options = {});
  /// The same from the inverse of the covariance.
  static MultivariateNormal from_precision(Input loc, const Tensor& precision_matrix,
                                           const DistributionOptions& options = {});
  /// The same from what `scale_tril` gives.
  static MultivariateNormal from_scale_tril(Input loc, const Tensor& scale_tril,
                                            const DistributionOptions& options = {});

  /// The lower triangular L, with a positive diagonal, for which the covariance is L Lᵀ.
  Tensor scale_tril() const;
  /// The covariance.
  Tensor covariance_matrix() const;

  Tensor loc;  ///< The mean.

 private:
  enum class Form { covariance, precision, factor };

  MultivariateNormal(Input location, const Tensor& matrix, Form form, const DistributionOptions& options);

  Tensor batch() const override;
  Tensor event() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;

  Tensor matrix_;
  Form form_;
};

/// Shares that add up to 1. The density is proportional to the product of `pow(x, concentration - 1)`.
class Dirichlet final : public Distribution {
 public:
  /// A share that is drawn is never exactly 0 or 1.
  explicit Dirichlet(Input concentration, const DistributionOptions& options = {});

  Tensor concentration;  ///< [..., n], and positive.

 private:
  Tensor batch() const override;
  Tensor event() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

}  // namespace topcell::distributions
