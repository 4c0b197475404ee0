// Each distribution against SciPy's values, and its draws and divergences against its own density.

#include <gmock/gmock.h>

#include <algorithm>
#include <optional>

#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

using namespace distributions;
using detail::AnyDistribution;

constexpr DistributionOptions f64{.dtype = float64};
constexpr int64_t draw_count = 40000;

Tensor vector_of(const std::vector<double>& elements) { return tensor(elements); }

struct ScipyCase {
  AnyDistribution distribution;
  std::vector<double> points;
  std::vector<double> log_probs;
  double mean;
  double variance;
  std::optional<double> entropy;
  double low;  // the draws from here to `high` are sorted into bins
  double high;
  bool is_discrete = false;
};

std::vector<ScipyCase> scipy_cases() {
  return {
      {Normal(1, 2, f64),
       {-80, 0.5, 3},
       {-821.737085713765, -1.64333571376462, -2.11208571376462},
       1,
       4,
       2.11208571376462,
       -6,
       8},
      {LogNormal(0.5, 0.75, f64),
       {-1, 0, 1e-05, 2},
       {-INFINITY, -INFINITY, -117.394222753054, -1.35756438207573},
       2.18420081081562,
       3.60216430615966,
       1.63125646075289,
       0,
       12},
      {Laplace(-1, 0.5, f64), {-50, -1, 2}, {-98, 0, -6}, -1, 0.5, 1, -4, 2},
      {Cauchy(2, 3, f64),
       {-1000000000, 2, 4},
       {-41.4926492750741, -2.24334217451751, -2.61106695464283},
       NAN,
       INFINITY,
       3.6296365356374,
       -30,
       30},
      {StudentT(4.5, 1, 2, f64),
       {-10000, 0, 3},
       {-44.3761080489076, -1.8158927283435, -2.21905228237116},
       1,
       7.2,
       2.34468290531741,
       -10,
       12},
      {StudentT(0.5, 0, 1, f64), {0, 50}, {-1.31053292591151, -7.69857780447569}, NAN, NAN, 3.66672741610385, -20, 20},
      {Uniform(-1, 3, f64),
       {-2, -1, 0.5, 3, 4},
       {-INFINITY, -1.38629436111989, -1.38629436111989, -1.38629436111989, -INFINITY},
       1,
       1.33333333333333,
       1.38629436111989,
       -1,
       3},
      {Exponential(2.5, f64),
       {-1, 0, 300},
       {-INFINITY, 0.916290731874155, -749.083709268126},
       0.4,
       0.16,
       0.083709268125845,
       0,
       3},
      {Gamma(0.25, 2, f64),
       {-1, 1e-20, 3},
       {-INFINITY, 33.4240406653526, -7.93869494605917},
       0.125,
       0.0625,
       -2.32571480589407,
       0.01,
       2},
      {Gamma(1, 2, f64), {0, 3}, {0.693147180559945, -5.30685281944005}, 0.5, 0.25, 0.306852819440055, 0, 3},
      {Gamma(2500, 10, f64),
       {0, 240, 251},
       {-INFINITY, -4.54257408508908, -2.55234862639678},
       250,
       25,
       3.02824309897139,
       235,
       265},
      {Beta(0.5, 0.25, f64),
       {-0.5, 1e-09, 0.75, 2},
       {-INFINITY, 8.70452640303172, -0.473544709125674, -INFINITY},
       0.666666666666667,
       0.126984126984127,
       -1.13791254711834,
       0.01,
       0.99},
      {Beta(7, 1, f64),
       {0, 0.5, 1},
       {-INFINITY, -2.21297293430436, 1.94591014905531},
       0.875,
       0.0121527777777778,
       -1.08876729191246,
       0.4,
       1},
      {Bernoulli(0.3, f64),
       {-1, 0, 0.5, 1},
       {-INFINITY, -0.356674943938732, -INFINITY, -1.20397280432594},
       0.3,
       0.21,
       0.610864302054894,
       0,
       2,
       true},
      {Bernoulli::from_logits(2, f64),
       {0, 1},
       {-2.12692801104297, -0.126928011042973},
       0.880797077977882,
       0.104993585403507,
       0.365333855087208,
       0,
       2,
       true},
      {Binomial(12, 0.7, f64),
       {0, 2.5, 9, 12, 13},
       {-14.4476736519112, -INFINITY, -1.42836536207404, -4.28009932726479, -INFINITY},
       8.4,
       2.52,
       1.87294205568518,
       2,
       13,
       true},
      {Binomial::from_logits(4000, -1, f64),
       {900, 1075},
       {-24.5841755547219, -4.25293453093343},
       1075.76568547998,
       786.447732965927,
       4.75267901776248,
       1000,
       1160,
       true},
      {Categorical(vector_of({2, 0, 5, 1})),
       {-1, 0, 1, 2, 2.5, 4},
       {-INFINITY, -1.38629436111989, -INFINITY, -0.470003629245736, -INFINITY, -INFINITY},
       1.625,
       0.984375,
       0.900256051268537,
       0,
       4,
       true},
      {Categorical::from_logits(vector_of({1, -1, 0})),
       {0, 1, 2},
       {-0.40760596444438, -2.40760596444438, -1.40760596444438},
       0.579487515279976,
       0.733138677024211,
       0.832395581839939,
       0,
       3,
       true},
      {Poisson(3.5, f64),
       {-1, 0, 1.5, 60},
       {-INFINITY, -3.5, -INFINITY, -116.96239531395},
       3.5,
       3.5,
       std::nullopt,
       0,
       12,
       true},
      {Poisson(30, f64), {30}, {-2.6223148989655}, 30, 30, std::nullopt, 15, 50, true},
      {Poisson(10000, f64),
       {9800, 10001},
       {-7.52748415722454, -5.52421704752487},
       10000,
       10000,
       std::nullopt,
       9700,
       10300,
       true},
      {MixtureSameFamily(Categorical(vector_of({1, 3})), Gamma(vector_of({2, 9}), vector_of({1, 2}))),
       {-1, 0.5, 6},
       {-INFINITY, -2.57926104289343, -2.2827525087355},
       3.875,
       3.359375,
       std::nullopt,
       0,
       10},
      {TransformedDistribution(Normal(1, 2, f64),
                               {AffineTransform(0.25, -0.25), ExpTransform(), AffineTransform(1, 3)}),
       {0, 1, 2, 9},
       {-INFINITY, -INFINITY, -2.63968927426989, -4.22928494145165},
       4.39944535920048,
       3.28226268611148,
       std::nullopt,
       1,
       12},
      {TransformedDistribution(Gamma(3, 1, f64), AffineTransform(2, 0.5)),
       {1, 3},
       {-INFINITY, -0.613705638880109},
       3.5,
       0.75,
       std::nullopt,
       2,
       6},
  };
}

/// Pearson's test, at five standard deviations. Each cell has a mass and a bin, and what is in no cell is in bin 0.
::testing::AssertionResult fills_bins(const Tensor& bin_of_draw, const Tensor& bin_of_cell,
                                      const Tensor& mass_of_cell) {
  const Tensor empty_bins = zeros(amax(bin_of_cell).item<int64_t>() + 1, {float64});
  const Tensor counts = index_add(empty_bins, 0, bin_of_draw, ones_like(bin_of_draw, {float64}));
  std::vector<double> masses = doubles(index_add(empty_bins, 0, bin_of_cell, mass_of_cell));
  masses[0] = 1 - sum(mass_of_cell).item<double>();
  double statistic = 0;
  for (size_t bin = 0; const double count : doubles(counts)) {
    const double expected = masses[bin++] * draw_count;
    statistic += std::pow(count - expected, 2) / std::max(expected, 5.0);
  }
  const auto freedom = static_cast<double>(masses.size());
  if (statistic < freedom + 5 * std::sqrt(2 * freedom)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "chi-squared is " << statistic << " on " << freedom << " bins";
}

::testing::AssertionResult follows_its_density(const Distribution& d, double low, double high,
                                               bool is_discrete = false) {
  const double bins = std::min(20.0, is_discrete ? high - low : 20);
  const auto bin_of = [&](const Tensor& x) {
    const Tensor bin = floor((to(x, float64) - low) * bins / (high - low));
    return to(where((bin >= 0) & (bin < bins), bin + 1, 0), int64);
  };
  const double width = is_discrete ? 1 : (high - low) / 4000;
  const Tensor cells = low + width * (arange(is_discrete ? high - low : 4000, {float64}) + (is_discrete ? 0 : 0.5));
  return fills_bins(bin_of(d.sample(draw_count, {Generator(1)})), bin_of(cells), width * exp(d.log_prob(cells)));
}

/// The same for two coordinates, in a square of 6 by 6 bins. `complete` makes whole events of them.
::testing::AssertionResult follows_its_density_in_the_plane(const Distribution& d, double low, double high,
                                                            const OfTensor& complete) {
  const auto bin_of = [&](const Tensor& x) {
    const Tensor place = floor((narrow(x, 1, 0, 2) - low) * 6 / (high - low));
    return to(where(all((place >= 0) & (place < 6), 1), sum(place * tensor({6, 1}), 1) + 1, 0), int64);
  };
  const double width = (high - low) / 180;
  const Tensor numbers = arange(180 * 180, {float64});
  const Tensor cells = complete(low + width * (stack({floor_divide(numbers, 180), numbers % 180}, 1) + 0.5));
  return fills_bins(bin_of(d.sample(draw_count, {Generator(1)})), bin_of(cells),
                    width * width * exp(d.log_prob(cells)));
}

TEST(Densities, AgreeWithScipy) {
  for (const ScipyCase& c : scipy_cases()) {
    const Distribution& d = *c.distribution;
    SCOPED_TRACE(std::string(d.name()) + " of mean " + std::to_string(c.mean));
    EXPECT_TRUE(close_to(d.log_prob(vector_of(c.points)), vector_of(c.log_probs)));
    EXPECT_TRUE(close_to(stack({d.mean(), d.variance()}), vector_of({c.mean, c.variance})));
    if (c.entropy) {
      EXPECT_TRUE(close_to(d.entropy(), scalar(*c.entropy, {float64})));
    }
    EXPECT_TRUE(std::isnan(d.log_prob(NAN).item<double>()));
  }
}

TEST(Densities, AreFlatOutsideTheSupport) {
  for (const ScipyCase& c : scipy_cases()) {
    const Tensor points = vector_of(c.points);
    const Tensor slopes = slope_of([&](const Tensor& x) { return c.distribution->log_prob(x); })(points);
    const Tensor is_outside = (vector_of(c.log_probs) == -INFINITY) & (points != 0);
    EXPECT_TRUE(all(masked_select(slopes, is_outside) == 0).item<bool>()) << c.distribution->name();
  }
}

TEST(Densities, AreFollowedByTheDraws) {
  for (const ScipyCase& c : scipy_cases()) {
    EXPECT_TRUE(follows_its_density(*c.distribution, c.low, c.high, c.is_discrete))
        << c.distribution->name() << " of mean " << c.mean;
  }
  const Normal base(0.5, 1, f64);
  EXPECT_TRUE(follows_its_density(TransformedDistribution(base, TanhTransform()), -1, 1));
  EXPECT_TRUE(follows_its_density(TransformedDistribution(base, SigmoidTransform()), 0, 1));
  EXPECT_TRUE(follows_its_density(TransformedDistribution(base, SoftplusTransform()), 0, 4));
}

TEST(Densities, OfAMultivariateNormalAreOneInEachForm) {
  const Tensor loc = vector_of({1, -1}), covariance = tensor({{2.0, 0.6}, {0.6, 1.0}}, {float64});
  const Tensor precision = tensor({{1.0, -0.6}, {-0.6, 2.0}}, {float64}) / 1.64;
  const MultivariateNormal plain(loc, covariance);
  for (const MultivariateNormal& d : {plain, MultivariateNormal::from_precision(loc, precision),
                                      MultivariateNormal::from_scale_tril(loc, plain.scale_tril())}) {
    EXPECT_TRUE(close_to(d.log_prob(tensor({{0, 0}, {3, -40}})), vector_of({-3.36571299220545, -959.280347138548})));
    EXPECT_TRUE(close_to(d.entropy(), scalar(3.0852251873274, {float64})));
    EXPECT_TRUE(close_to(d.covariance_matrix(), covariance));
    EXPECT_TRUE(close_to(d.variance(), vector_of({2, 1})));
    EXPECT_TRUE(follows_its_density_in_the_plane(d, -3, 3, clone));
  }
  const MultivariateNormal batch(loc, stack({covariance, precision}));
  EXPECT_TRUE(close_to(batch.log_prob(zeros(2))(0), plain.log_prob(zeros(2))));
  EXPECT_TRUE(close_to(kl_divergence(batch, batch), zeros(2)));
}

TEST(Densities, OfADirichletAgreeWithScipy) {
  const Dirichlet d(vector_of({1, 2, 3.5}));
  const Tensor points = tensor({{0.2, 0.3, 0.5}, {0.0, 0.25, 0.75}, {-0.5, 0.5, 1.0}, {0.5, 0.5, 0.5}}, {float64});
  EXPECT_TRUE(close_to(d.log_prob(points), vector_of({1.52474770178427, 2.35608891526072, -INFINITY, -INFINITY})));
  EXPECT_TRUE(close_to(d.entropy(), scalar(-1.36707473782188, {float64})));
  EXPECT_TRUE(close_to(d.variance(), vector_of({0.0173570019723866, 0.0284023668639053, 0.0331360946745562})));
  EXPECT_TRUE(
      follows_its_density_in_the_plane(d, 0, 0.6, [](const Tensor& x) { return cat({x, 1 - sum(x, 1, true)}, 1); }));
}

TEST(Densities, OfCompositeEventsAreFollowedByTheDraws) {
  const Independent pair(Laplace(vector_of({0, 1}), vector_of({1, 0.5})), 1);
  EXPECT_TRUE(follows_its_density_in_the_plane(pair, -2, 2, clone));
  EXPECT_TRUE(follows_its_density_in_the_plane(TransformedDistribution(pair, AffineTransform(1, -2)), -3, 3, clone));
  const Independent components(Normal(tensor({{-1, 1}, {1, 0}, {0, -2}}, {float64}), 0.7), 1);
  EXPECT_TRUE(
      follows_its_density_in_the_plane(MixtureSameFamily(Categorical(vector_of({1, 2, 3})), components), -3, 3, clone));
}

/// The divergence as a sum over cells of that size.
Tensor kl_over(const Distribution& p, const Distribution& q, const Tensor& cells, const Operand& size) {
  const Tensor of_p = p.log_prob(cells);
  return sum(size * where(of_p == -INFINITY, 0, exp(of_p) * (of_p - q.log_prob(cells))));
}

TEST(Divergences, AreIntegralsOfTheDensities) {
  const auto family = [](double k) -> std::vector<AnyDistribution> {
    return {Normal(k, k, f64),       Laplace(k, k / 2, f64), Uniform(0.25 / k, k / 2, f64),
            Exponential(2 * k, f64), Gamma(3 * k, 4, f64),   Beta(3 * k, 4, f64)};
  };
  // The cells just above 0 are finer, since a logarithm has its pole there.
  const Tensor edges = cat({arange(-12, 0, 0x1p-10, {float64}), arange(0, 0x1p-6, 0x1p-18, {float64}),
                            arange(0x1p-6, 16, 0x1p-10, {float64})});
  const Tensor sizes = slice(edges, 0, 1) - slice(edges, 0, 0, -1);
  const Tensor cells = slice(edges, 0, 1) - sizes / 2;
  for (const AnyDistribution& p : family(1)) {
    for (const AnyDistribution& q : family(2)) {
      const bool is_known = q->name() != std::string("Laplace") || p->name() == std::string("Laplace") ||
                            p->name() == std::string("Normal");
      if (!is_known) continue;
      EXPECT_TRUE(close_to(kl_divergence(*p, *q), kl_over(*p, *q, cells, sizes), 1e-4))
          << p->name() << ", " << q->name();
    }
  }
  const TransformedDistribution a(Gamma(3, 4, f64), SoftplusTransform()), b(Exponential(2, f64), SoftplusTransform());
  EXPECT_TRUE(close_to(kl_divergence(a, b), kl_over(a, b, cells, sizes), 1e-4));
  const LogNormal c(0, 0.5, f64), d(1, 2, f64);
  EXPECT_TRUE(close_to(kl_divergence(c, d), kl_over(c, d, cells, sizes), 1e-4));
}

TEST(Divergences, AreSumsOfTheProbabilities) {
  const std::pair<AnyDistribution, AnyDistribution> pairs[] = {
      {Bernoulli(0.2, f64), Bernoulli::from_logits(1, f64)},
      {Bernoulli(0, f64), Bernoulli(0.5, f64)},
      {Bernoulli(0.5, f64), Bernoulli(1, f64)},
      {Bernoulli(0.2, f64), Poisson(2, f64)},
      {Binomial(9, 0.2, f64), Binomial(9, 0.6, f64)},
      {Binomial(9, 0.2, f64), Binomial(8, 0.6, f64)},
      {Poisson(3, f64), Poisson(2, f64)},
      {Poisson(3, f64), Binomial(5, 0.5, f64)},
      {Categorical(vector_of({1, 0, 3})), Categorical::from_logits(vector_of({0, 1, -1}))},
      {Categorical(vector_of({1, 1, 3})), Categorical(vector_of({0, 1, 1}))}};
  for (const auto& [p, q] : pairs) {
    EXPECT_TRUE(close_to(kl_divergence(*p, *q), kl_over(*p, *q, arange(60, {float64}), 1)))
        << p->name() << ", " << q->name();
  }
}

TEST(Divergences, AreMeansOverTheDraws) {
  const Tensor u = vector_of({1, 2}), v = vector_of({3, 0.5}), skewed = tensor({{2.0, 0.6}, {0.6, 1.0}}, {float64});
  const std::pair<AnyDistribution, AnyDistribution> pairs[] = {
      {Cauchy(0, 1, f64), Cauchy(2, 3, f64)},
      {Dirichlet(u), Dirichlet(v)},
      {MultivariateNormal(u, skewed), MultivariateNormal::from_precision(v, skewed)},
      {Independent(Normal(u, v), 1), Independent(Normal(v, u), 1)}};
  for (const auto& [p, q] : pairs) {
    const Tensor x = p->sample(draw_count, {Generator(1)});
    const Tensor terms = p->log_prob(x) - q->log_prob(x);
    const double standard_error = stddev(terms).item<double>() / std::sqrt(draw_count);
    EXPECT_NEAR(kl_divergence(*p, *q).item<double>(), mean(terms).item<double>(), 4 * standard_error) << p->name();
  }
}

}  // namespace
}  // namespace topcell::testing
