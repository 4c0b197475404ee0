#include "checks.h"

namespace {

namespace dist = tc::distributions;

TEST(KeptDistributions, WhatEachHas) {
  const dist::Normal normal(reals({1, 2}), 2, {.validate = true, .dtype = tc::float32});
  const dist::LocationScale& placed = normal;
  EXPECT_TRUE(holds(placed.loc + placed.scale, {3, 4}));
  const dist::Distribution& d = normal;
  EXPECT_TRUE(holds(tc::cat({d.mean(), d.variance(), d.stddev()}), {1, 2, 4, 4, 2, 2}));
  EXPECT_TRUE(holds(d.log_prob(1) + d.entropy(), {0.5, 0.375}));
  EXPECT_TRUE(holds(tc::cat({d.batch_shape(), d.event_shape()}), {2}));
  EXPECT_TRUE(holds(d.is_valid(), {1, 1}));
  EXPECT_TRUE(d.has_rsample() && d.event_rank() == 0 && d.dtype() == tc::float32);
  EXPECT_TRUE(tc::equal(d.sample(3, {.generator = tc::Generator(1)}), d.rsample(3, {.generator = tc::Generator(1)})));
  EXPECT_TRUE(holds(dist::kl_divergence(d, dist::Normal(1, 2)), {0, 0.125}));
}

TEST(KeptDistributions, Continuous) {
  EXPECT_TRUE(holds(tc::stack({dist::LogNormal(-2, 2).mean(), dist::Laplace(0, 3).variance()}), {1, 18}));
  EXPECT_TRUE(holds(dist::Cauchy(0, 1).log_prob(2) - dist::StudentT(1).log_prob(2), {0}));
  const dist::Uniform uniform(1, 2);
  const dist::Gamma gamma(5, 6);
  const dist::Beta beta(7, 8);
  EXPECT_TRUE(holds(tc::stack({uniform.low, uniform.high, dist::StudentT(3).df, dist::Exponential(4).rate,
                               gamma.concentration, gamma.rate, beta.concentration1, beta.concentration0}),
                    {1, 2, 3, 4, 5, 6, 7, 8}));
}

TEST(KeptDistributions, Discrete) {
  EXPECT_TRUE(holds(dist::Bernoulli::from_logits(0).probs() + dist::Bernoulli(0.5).logits(), {0.5}));
  const dist::Binomial binomial = dist::Binomial::from_logits(4, 0);
  EXPECT_TRUE(holds(binomial.total_count + binomial.probs() + dist::Binomial(4, 0.5).logits(), {4.5}));
  EXPECT_TRUE(holds(dist::Categorical::from_logits(dist::Categorical(reals({1, 3})).logits()).probs(), {0.25, 0.75}));
  EXPECT_TRUE(holds(dist::Poisson(3).rate, {3}));
}

TEST(KeptDistributions, Multivariate) {
  const dist::MultivariateNormal normal(reals({1}), tc::full({1, 1}, 4.0));
  EXPECT_TRUE(holds(dist::MultivariateNormal::from_scale_tril(normal.loc, normal.scale_tril()).variance(), {4}));
  EXPECT_TRUE(
      holds(dist::MultivariateNormal::from_precision(normal.loc, normal.covariance_matrix()).variance(), {0.25}));
  EXPECT_TRUE(holds(dist::Dirichlet(reals({1, 3})).concentration, {1, 3}));
}

TEST(KeptDistributions, Composite) {
  const dist::Normal pair(reals({0, 4}), 1);
  EXPECT_TRUE(holds(dist::Independent(pair, 1).base_dist().mean(), {0, 4}));
  const dist::MixtureSameFamily mixture(dist::Categorical(reals({1, 3})), pair);
  EXPECT_TRUE(holds(mixture.mixture_distribution().probs() * mixture.component_distribution().mean(), {0, 3}));

  const dist::Transform::Function negate = [](const tc::Tensor& x) { return -x; };
  const dist::Transform mirror(negate, negate, [](const tc::Tensor& x) { return tc::zeros_like(x); });
  const dist::TransformedDistribution bent(
      pair, {mirror, dist::AffineTransform(1, 2), dist::ExpTransform(), dist::SoftplusTransform(),
             dist::SigmoidTransform(), dist::TanhTransform()});
  EXPECT_TRUE(holds(bent.base_dist().mean(), {0, 4}));
  for (const dist::Transform& transform : bent.transforms()) {
    EXPECT_TRUE(holds(transform.inverse(transform.forward(reals({0.5}))), {0.5}));
  }
  EXPECT_TRUE(holds(mirror.log_abs_det_jacobian(reals({0.5})), {0}));
}

}  // namespace
