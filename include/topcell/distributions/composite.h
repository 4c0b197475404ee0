#pragma once

/// \file
/// Distributions that are made of others, of which they keep copies.

#include <topcell/distributions/discrete.h>
#include <topcell/distributions/transforms.h>

#include <concepts>
#include <memory>
#include <vector>

namespace topcell::detail {

/// A copy of a distribution of any class.
class AnyDistribution {
 public:
  template <std::derived_from<distributions::Distribution> T>
  AnyDistribution(const T& distribution) : copy_(std::allocate_shared<T>(PoolAllocator<T>(), distribution)) {}

  const distributions::Distribution& operator*() const { return *copy_; }
  const distributions::Distribution* operator->() const { return copy_.get(); }

 private:
  std::shared_ptr<const distributions::Distribution> copy_;
};

}  // namespace topcell::detail

namespace topcell::distributions {

/// Another distribution, with the last dimensions of its batch as a part of one event. `log_prob` sums over them.
class Independent final : public Distribution {
 public:
  /// `Independent(Normal(loc, scale), 1)` is a normal distribution of vectors, with a diagonal covariance.
  Independent(detail::AnyDistribution base, int64_t reinterpreted_batch_ndims);

  /// The other distribution.
  const Distribution& base_dist() const { return *base_; }

 private:
  Tensor batch() const override;
  Tensor event() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;
  Tensor find_entropy() const override;

  detail::AnyDistribution base_;
  int dims_;
};

/// A draw from one of several components, which is picked at random. It has no `entropy`.
class MixtureSameFamily final : public Distribution {
 public:
  /// The last dimension of the components' batch has an entry for each position of `mixture`.
  MixtureSameFamily(Categorical mixture, detail::AnyDistribution components);

  /// What picks the component.
  const Categorical& mixture_distribution() const { return mixture_; }
  /// The components.
  const Distribution& component_distribution() const { return *components_; }

 private:
  Tensor batch() const override;
  Tensor event() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;

  Categorical mixture_;
  detail::AnyDistribution components_;
};

/// A function of the draws of a continuous distribution. It has no `entropy`. It has `mean` and `variance` if the
/// transforms are affine, but for one `ExpTransform` of a `Normal`.
class TransformedDistribution final : public Distribution {
 public:
  /// The transforms are applied in their order.
  TransformedDistribution(detail::AnyDistribution base, std::vector<Transform> transforms);
  /// The same for one.
  TransformedDistribution(detail::AnyDistribution base, const Transform& transform)
      : TransformedDistribution(std::move(base), std::vector{transform}) {}

  /// The distribution of the functions' argument.
  const Distribution& base_dist() const { return *base_; }
  /// The functions.
  const std::vector<Transform>& transforms() const { return transforms_; }

 private:
  Tensor batch() const override;
  Tensor event() const override;
  detail::Constraints constraints() const override;
  Tensor draw(const Tensor& shape, const SampleOptions& options) const override;
  Tensor find_log_prob(const Tensor& value) const override;
  Tensor find_mean() const override;
  Tensor find_variance() const override;

  detail::AnyDistribution base_;
  std::vector<Transform> transforms_;
};

}  // namespace topcell::distributions
