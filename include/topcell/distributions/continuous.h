#pragma once

/// \file
/// Distributions of one real number. A parameter is a tensor or a number, and a number is kept as `float64`.

#include <topcell/distributions/distribution.h>

namespace topcell::distributions {

/// A distribution of a fixed form that is stretched and then moved.
class LocationScale : public Distribution {
 public:
  Tensor loc;    ///< How far it is moved.
  Tensor scale;  ///< How far it is stretched, which is positive.

 protected:
  /// \cond
  LocationScale(const Traits& traits, Operand location, Operand stretch);
  Tensor batch() const override;
  detail::Constraints constraints() const override;
  /// \endcond
};

/// The density is proportional to `exp(-z² / 2)`, where `z = (x - loc) / scale`.
class Normal final : public LocationScale {
 public:
  /// From the mean and the standard deviation.
  Normal(Operand loc, Operand scale, const DistributionOptions& options = {});

 private:
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

/// The exponential of a `Normal`.
class LogNormal final : public LocationScale {
 public:
  /// From the mean and the standard deviation of the logarithm.
  LogNormal(Operand loc, Operand scale, const DistributionOptions& options = {});

 private:
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

/// The density is proportional to `exp(-abs(z))`.
class Laplace final : public LocationScale {
 public:
  /// From the mean, and the mean distance from it.
  Laplace(Operand loc, Operand scale, const DistributionOptions& options = {});

 private:
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

/// The density is proportional to `1 / (1 + z²)`. The mean is NaN and the variance infinite.
class Cauchy final : public LocationScale {
 public:
  /// From the median, and half of the distance between the quartiles.
  Cauchy(Operand loc, Operand scale, const DistributionOptions& options = {});

 private:
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

/// The density is proportional to `pow(1 + z² / df, -(df + 1) / 2)`.
class StudentT final : public LocationScale {
 public:
  /// A mean needs `df > 1`, and a finite variance `df > 2`.
  explicit StudentT(Operand df, Operand loc = 0, Operand scale = 1, const DistributionOptions& options = {});

  Tensor df;  ///< The degrees of freedom, which are positive.

 private:
  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

/// The density is constant between two ends.
class Uniform final : public Distribution {
 public:
  /// The ends are finite, and both are in the support.
  Uniform(Operand low, Operand high, const DistributionOptions& options = {});

  Tensor low;   ///< The lower end.
  Tensor high;  ///< The upper end, which is greater.

 private:
  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

/// The density is proportional to `exp(-rate * x)`, from 0 on.
class Exponential final : public Distribution {
 public:
  /// The mean is `1 / rate`.
  explicit Exponential(Operand rate, const DistributionOptions& options = {});

  Tensor rate;  ///< Positive.

 private:
  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

/// The density is proportional to `pow(x, concentration - 1) * exp(-rate * x)`, from 0 on.
class Gamma final : public Distribution {
 public:
  /// A draw is at least the dtype's smallest normal number.
  Gamma(Operand concentration, Operand rate, const DistributionOptions& options = {});

  Tensor concentration;  ///< Positive.
  Tensor rate;           ///< Positive.

 private:
  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

/// The density is proportional to `pow(x, concentration1 - 1) * pow(1 - x, concentration0 - 1)`, from 0 to 1.
class Beta final : public Distribution {
 public:
  /// A draw is never exactly 0 or 1.
  Beta(Operand concentration1, Operand concentration0, const DistributionOptions& options = {});

  Tensor concentration1;  ///< Positive. It pulls towards 1.
  Tensor concentration0;  ///< Positive. It pulls towards 0.

 private:
  Tensor batch() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;
};

}  // namespace topcell::distributions
