// Distributions where they meet gradients, cells, `jit`, generators and bad input.

#include <gmock/gmock.h>

#include <thread>

#include "tests/support/checked_cell.h"
#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

namespace dist = distributions;
using detail::AnyDistribution;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Makes a distribution from an [n, 3] matrix whose elements are between 0 and 1.
using Maker = std::function<AnyDistribution(const Tensor&)>;

std::vector<Maker> distribution_makers() {
  using X = const Tensor&;
  const auto covariance = [](X x) { return unsqueeze(x, 1) * unsqueeze(x, 2) + eye(3); };
  return {[](X x) { return dist::Normal(x, x(0)); },
          [](X x) { return dist::LogNormal(x, x); },
          [](X x) { return dist::Laplace(x, x); },
          [](X x) { return dist::Cauchy(1, x); },
          [](X x) { return dist::StudentT(x + 3, x, 2); },
          [](X x) { return dist::Uniform(-x, x); },
          [](X x) { return dist::Exponential(x); },
          [](X x) { return dist::Gamma(x + 1, x); },
          [](X x) { return dist::Beta(x + 1, 2); },
          [](X x) { return dist::Dirichlet(x + 1); },
          [=](X x) { return dist::MultivariateNormal(x, covariance(x)); },
          [=](X x) { return dist::MultivariateNormal::from_precision(x, covariance(x)(0)); },
          [](X x) { return dist::Bernoulli(x); },
          [](X x) { return dist::Binomial::from_logits(5, x); },
          [](X x) { return dist::Categorical(x); },
          [](X x) { return dist::Poisson(x); },
          [](X x) { return dist::Independent(dist::Normal(x, 1), 2); },
          [](X x) { return dist::MixtureSameFamily(dist::Categorical(x(0)), dist::Normal(x, x)); },
          [](X x) {
            return dist::TransformedDistribution(dist::Normal(0, 1),
                                                 {dist::AffineTransform(x, x), dist::ExpTransform()});
          }};
}

/// It uses all that a distribution has, on the same draws after the same seed.
Tensor sampled_loss(const dist::Distribution& d) {
  const Tensor x = d.has_rsample() ? d.rsample(2) : d.sample(2);
  return sum(d.log_prob(x)) + sum(nan_to_num(d.mean() + d.variance())) + sum(d.is_valid());
}

TEST(Distributions, HaveTheDerivativesOfTheirDensities) {
  const Tensor parameters = Draw().reals({2, 3}, 0.2, 0.8);
  for (const Maker& make : distribution_makers()) {
    const Tensor values = make(parameters)->sample(2, {Generator(1)});
    const OfTensor density = [&](const Tensor& x) { return make(x)->log_prob(values); };
    for (const OfTensor& function : {density, slope_of(density, true)}) {
      const Tensor direction = Draw(2).reals({2, 3});
      const Tensor rise = sum(function(parameters + 1e-6 * direction) - function(parameters - 1e-6 * direction));
      EXPECT_TRUE(close_to(sum(slope_of(function)(parameters) * direction), rise / 2e-6, 1e-6))
          << make(parameters)->name();
    }
  }
}

TEST(Distributions, AreCachedAndJittedAsSizesChange) {
  for (const Maker& make : distribution_makers()) {
    const auto loss = [&](const Tensor& x) { return sampled_loss(*make(x)); };
    const auto jitted = jit(loss);
    CheckedCell cell;
    for (const int64_t rows : {2, 2, 4, 5, 1}) {
      const Tensor x = cell.draw.reals({rows, 3}, 0.2, 0.8, float32);
      SCOPED_TRACE(std::string(make(x)->name()) + " of " + std::to_string(rows));
      const auto seeded = [&](const auto& function) {
        return [&](const Tensor& argument) {
          manual_seed(rows);
          return function(argument);
        };
      };
      const Outcome outcome = cell.step(x, x, [&] { return seeded(loss)(x); });
      if (rows == 5) {
        EXPECT_EQ(outcome, Outcome::reused);
      }
      EXPECT_TRUE(same_bits(seeded(std::cref(jitted))(x), seeded(loss)(x)));
      EXPECT_TRUE(close_to(slope_of(seeded(std::cref(jitted)))(x), slope_of(seeded(loss))(x), 1e-5));
    }
    EXPECT_LE(jitted.traces(), 3);
  }
}

TEST(Distributions, HaveEntropiesAndDivergencesUnderJit) {
  const auto total = [](const Tensor& x) {
    const dist::Binomial counts(round(10 * detach(x)), x);
    const dist::Categorical picks(x);
    return sum(counts.entropy()) + sum(picks.entropy() + kl_divergence(picks, dist::Categorical::from_logits(x)));
  };
  const auto jitted = jit(total);
  for (Draw draw; const int64_t rows : {2, 2, 4, 5}) {
    const Tensor x = draw.reals({rows, 3}, 0.1, 0.9);
    EXPECT_TRUE(close_to(slope_of(std::cref(jitted))(x), slope_of(total)(x)));
  }
}

TEST(Distributions, DrawInTheirShapeAndDtype) {
  const Tensor x = full({2, 3}, 0.5);
  for (const Maker& make : distribution_makers()) {
    const AnyDistribution d = make(x);
    for (const Ints& lead : {Ints(), Ints{4, 5}, Ints{0}}) {
      const Tensor draws = d->sample(lead);
      EXPECT_TRUE(equal(shape_of(draws), Sizes{Sizes(lead).tensor(), d->batch_shape(), d->event_shape()}.tensor()))
          << d->name();
      EXPECT_EQ(draws.dtype(), d->name() == std::string("Categorical") ? int64 : float32) << d->name();
      EXPECT_EQ(d->log_prob(draws).dtype(), float32) << d->name();
    }
  }
}

/// The same bits under either default, or the same error.
void expect_apart_from_the_default(const std::function<Tensor()>& quantity) {
  const auto under = [&](DType dtype) {
    const DefaultDType scope(dtype);
    manual_seed(0);
    Tensor value = scalar(0);
    const std::string error = error_of([&] { value = quantity(); });
    return std::pair(value, error);
  };
  const auto [expected, expected_error] = under(float32);
  const auto [given, given_error] = under(float64);
  EXPECT_TRUE(same_bits(given, expected));
  EXPECT_EQ(given_error, expected_error);
}

TEST(Distributions, OfFloat32AreTheSameUnderEitherDefaultDType) {
  const Tensor x = Draw().reals({2, 3}, 0.2, 0.8, float32);
  for (const Maker& make : distribution_makers()) {
    const AnyDistribution p = make(x);
    SCOPED_TRACE(p->name());
    expect_apart_from_the_default([&] { return sampled_loss(*p); });
    expect_apart_from_the_default([&] { return p->entropy(); });
    for (const Maker& make_other : distribution_makers()) {
      const AnyDistribution q = make_other(x * 0.9);
      SCOPED_TRACE(q->name());
      expect_apart_from_the_default([&] { return kl_divergence(*p, *q); });
    }
  }
}

TEST(Distributions, TakeHalvesAndRefuseComplexNumbers) {
  const Tensor x = Draw().reals({2, 3}, 0.2, 0.8, float16), wide = to(x, float32);
  for (const Maker& make : distribution_makers()) {
    const Tensor draws = make(x)->sample(2, {Generator(1)});
    EXPECT_TRUE(close_to(make(x)->log_prob(draws), make(wide)->log_prob(draws), 1e-2)) << make(x)->name();
  }
  const Tensor z = to(x, complex64);
  EXPECT_THAT(error_of([&] { dist::Normal(z, 1).mean(); }), HasSubstr("must be real, not complex64"));
  EXPECT_THAT(error_of([&] { dist::Normal(x, 1).log_prob(z); }), HasSubstr("is not defined for complex64"));
}

TEST(Distributions, DrawOnlyFromTheGeneratorThatIsGiven) {
  const Tensor x = full({400, 3}, 0.5);
  for (const Maker& make : distribution_makers()) {
    const AnyDistribution d = make(x);
    const Tensor before = default_generator().get_state();
    const Tensor draws = d->sample({}, {Generator(7)});
    EXPECT_TRUE(same_bits(default_generator().get_state(), before)) << d->name();
    Tensor elsewhere;
    std::thread([&] { elsewhere = d->sample({}, {Generator(7)}); }).join();
    EXPECT_TRUE(same_bits(elsewhere, draws)) << d->name();
    EXPECT_FALSE(equal(d->sample(), d->sample())) << d->name();
  }
}

TEST(Distributions, DrawEachMemberOfABatchByItself) {
  const Tensor certain = to(one_hot(tensor({{2, 0}, {1, 2}})), float32);
  EXPECT_THAT(doubles(dist::Categorical(certain).sample(2)), ElementsAre(2, 0, 1, 2, 2, 0, 1, 2));
  const Tensor widened = dist::TransformedDistribution(dist::Normal(0, 1), dist::AffineTransform(zeros(2), 1)).sample();
  EXPECT_NE(at(widened, 0), at(widened, 1));
}

TEST(Distributions, FollowTheirParametersFromOutsideATape) {
  const Tensor logits = parameter(zeros(2));
  const auto d = dist::Categorical::from_logits(logits);
  logits.copy_from(log(tensor({1.0, 3.0})));
  Tape tape;
  EXPECT_FALSE(tape.tracks(dist::Normal(logits, 1).sample()));
  EXPECT_TRUE(close_to(tape.gradient(d.log_prob(1), logits)[0], tensor({-0.25, 0.25}), 1e-6));
}

TEST(Distributions, GiveAMixtureWeightOfZeroItsDerivatives) {
  const dist::Normal components(tensor({0.0, 1.0, 2.0}, {float64}), 1);
  const Tensor values = tensor({0.5, 3.0}, {float64});
  const OfTensor mixed = [&](const Tensor& w) {
    return dist::MixtureSameFamily(dist::Categorical(w), components).log_prob(values);
  };
  const OfTensor plain = [&](const Tensor& w) {
    return log(sum(w * exp(components.log_prob(unsqueeze(values, 1))), 1) / sum(w));
  };
  const Tensor weights = tensor({1.0, 0.0, 3.0}, {float64});
  EXPECT_TRUE(close_to(mixed(weights), plain(weights)));
  EXPECT_TRUE(close_to(slope_of(mixed)(weights), slope_of(plain)(weights)));
  EXPECT_TRUE(close_to(curvature_of(mixed)(weights), curvature_of(plain)(weights)));

  // The absent component fits so much better that the ratio of the densities overflows.
  const OfTensor masked = [](const Tensor& logits) {
    return dist::MixtureSameFamily(dist::Categorical::from_logits(logits), dist::Normal(tensor({0.0, 99.0}), 1))
        .log_prob(99);
  };
  EXPECT_THAT(doubles(slope_of(masked)(tensor({0.0, -INFINITY}))), ElementsAre(0, 0));
}

// Over all quantiles, a draw's mean is a and its mean square is a² + a. So are the means of their derivatives.
TEST(GammaDraws, MoveWithTheirQuantiles) {
  for (const double a : {0.05, 1.0, 7.0, 999.0, 1e6}) {
    const OfTensor squares = [](const Tensor& x) { return square(dist::Gamma(x, 1).rsample({}, {Generator(1)})); };
    const Tensor shapes = full(4000, a, {float64});
    for (const auto& [terms, expected] :
         {std::pair(slope_of(squares)(shapes), 2 * a + 1), std::pair(curvature_of(squares)(shapes), 2.0)}) {
      EXPECT_NEAR(mean(terms).item<double>(), expected, 4 * stddev(terms).item<double>() / std::sqrt(4000)) << a;
    }
  }
}

// The slope is -(dP/da) / density, where P is the integral of the density, here over the logarithms below the draw.
TEST(GammaDraws, HaveTheImplicitDerivative) {
  for (const double a : {0.5, 3.0, 900.0, 1100.0}) {
    const OfTensor draw = [](const Tensor& x) { return dist::Gamma(x, 1).rsample({}, {Generator(3)}); };
    const Tensor shapes = full(4, a, {float64});
    const Tensor z = draw(shapes);
    const double step = (a < 10 ? 60 : 0.5) / 20000;
    const Tensor below = z * exp(-step * unsqueeze(arange(20000, {float64}) + 0.5, 1));
    const OfTensor share = [&](const Tensor& x) { return step * below * exp(dist::Gamma(x, 1).log_prob(below)); };
    EXPECT_TRUE(
        close_to(slope_of(draw)(shapes), -slope_of(share)(shapes) / exp(dist::Gamma(shapes, 1).log_prob(z)), 1e-5))
        << a;
  }
}

TEST(Distributions, StayInsideTheirSupportForExtremeParameters) {
  const Tensor extremes = tensor({1e-30, 1e-3, 1e30});
  const AnyDistribution all_extreme[] = {dist::Gamma(extremes, 1),
                                         dist::Beta(extremes, extremes),
                                         dist::Dirichlet(extremes),
                                         dist::Poisson(extremes),
                                         dist::Binomial(ceil(extremes), 0.3),
                                         dist::TransformedDistribution(dist::Normal(0, 100), dist::TanhTransform())};
  for (const AnyDistribution& d : all_extreme) {
    EXPECT_TRUE(all(isfinite(d->log_prob(d->sample(200, {Generator(1)})))).item<bool>()) << d->name();
  }
}

TEST(Distributions, ThatHoldOthersHaveNoGradientOutsideTheSupport) {
  const UnaryFunction log_probs[] = {
      [](const Tensor& x) { return dist::Independent(dist::Exponential(x), 1).log_prob(tensor({-1.0, 2.0})); },
      [](const Tensor& x) {
        return sum(dist::TransformedDistribution(dist::Exponential(1), dist::AffineTransform(0, x)).log_prob(-1));
      },
  };
  for (const UnaryFunction& log_prob : log_probs) EXPECT_TRUE(equal(grad(log_prob)(full(2, 3.0)), zeros(2)));
}

TEST(Distributions, RefuseADivergenceThatWouldLoseATransformsGradient) {
  const auto divergence = [](const Tensor& first, const Tensor& second) {
    return dist::kl_divergence(dist::TransformedDistribution(dist::Normal(1, 1), dist::AffineTransform(first, 1)),
                               dist::TransformedDistribution(dist::Normal(0, 1), dist::AffineTransform(second, 1)));
  };
  const UnaryFunction apart = [&](const Tensor& loc) { return divergence(scalar(0.0), loc); };
  const auto jitted = jit(apart);
  for (const UnaryFunction& function : {apart, UnaryFunction(std::cref(jitted))}) {
    EXPECT_EQ(function(scalar(0.0)).item<double>(), 0.5);
    EXPECT_THAT(error_of([&] { grad(function)(scalar(0.0)); }), HasSubstr("the very same one"));
  }
  EXPECT_EQ(grad([&](const Tensor& loc) { return divergence(loc, loc) + loc; })(scalar(0.0)).item<double>(), 1);
}

TEST(Distributions, NameABadParameterAndItsIndex) {
  const Tensor x = tensor({{1.0, 2.0}, {-3.0, NAN}});
  EXPECT_EQ(error_of([&] { return dist::Normal(0, x); }),
            "Normal: scale must be positive and finite, but is -3 at index [1, 0]");
  EXPECT_EQ(error_of([] { return dist::Bernoulli(1.5); }), "Bernoulli: probs must be from 0 to 1, but is 1.5");
  EXPECT_THAT(error_of([&] { return dist::Categorical(x); }), HasSubstr("but is nan at index [1]"));
  EXPECT_EQ(error_of([] { return dist::MultivariateNormal(zeros(2), stack({eye(2), -eye(2)})); }),
            "MultivariateNormal: covariance_matrix must be positive definite, but is not at index [1]");
  EXPECT_THAT(error_of([] { return dist::Normal(zeros(2), ones(3)); }), HasSubstr("Normal: "));
  EXPECT_THAT(error_of([] { dist::Dirichlet(ones(3)).log_prob(ones(1)); }), HasSubstr("must end with [3]"));
  EXPECT_THAT(error_of([] { dist::Poisson(1).rsample(); }), HasSubstr("has no rsample"));
  EXPECT_THAT(error_of([] { kl_divergence(dist::Poisson(1), dist::Normal(0, 1)); }),
              HasSubstr("kl_divergence(Poisson, Normal): has no formula"));

  const auto jitted = jit([](const Tensor& rate) { return dist::Exponential(rate).log_prob(1); });
  jitted(x(0));
  EXPECT_THAT(error_of([&] { jitted(x(1)); }),
              HasSubstr("Exponential: rate must be positive and finite, but is -3 at index [0]"));
}

TEST(Distributions, GiveAStatusWithoutValidation) {
  const dist::DistributionOptions quietly{.validate = false};
  const Tensor x = tensor({1.0, -3.0, NAN, INFINITY});
  const Tensor matrices = reshape(x, {4, 1, 1});
  const AnyDistribution unchecked[] = {dist::Gamma(x, 1, quietly),
                                       dist::Poisson(x, quietly),
                                       dist::Binomial(x, 0.5, quietly),
                                       dist::Categorical(reshape(x, {4, 1}), quietly),
                                       dist::Independent(dist::Beta(matrices, 1, quietly), 2),
                                       dist::MultivariateNormal(zeros(1), matrices, quietly),
                                       dist::MultivariateNormal::from_scale_tril(zeros(1), relu(matrices), quietly)};
  for (const AnyDistribution& d : unchecked) {
    EXPECT_THAT(doubles(d->is_valid()), ElementsAre(1, 0, 0, 0)) << d->name();
    EXPECT_TRUE(std::isfinite(at(d->log_prob(d->sample()), 0))) << d->name();
  }
}

}  // namespace
}  // namespace topcell::testing
