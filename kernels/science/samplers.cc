#include "kernels/science/samplers.h"

#include <array>
#include <cmath>
#include <numbers>

namespace topcell::kernels {
namespace {

/// A count of a smaller mean is found by adding up its probabilities.
constexpr double least_mean_to_split = 24;

/// The draws of one element, on the bits of SplitMix64 (Steele et al., 2014).
class SeededDraws {
 public:
  explicit SeededDraws(uint64_t seed) : state_(seed) {}

  /// In (0, 1).
  double uniform() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return (static_cast<double>((bits ^ bits >> 31) >> 12) + 0.5) * 0x1p-52;
  }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(std::numbers::pi * uniform());
  }

  /// For a shape of 1 or more, by the method of Marsaglia and Tsang (2000): d (1 + y)³, for a y that is nearly normal.
  double gamma(double shape) {
    const double d = shape - 1.0 / 3;
    while (true) {
      const double x = normal();
      const double y = x / (3 * std::sqrt(d));
      const double u = uniform();
      if (y <= -1) continue;
      const double excess = y * (3 + y * (3 + y));
      // The test's terms cancel if y is small, and its series then begins with -x² y² / 12.
      const double log_chance = std::abs(y) < 1e-5 ? 0 : x * x / 2 + d * (3 * std::log1p(y) - excess);
      if (std::log(u) < log_chance) return d * (1 + y) * (1 + y) * (1 + y);
    }
  }

  // It counts the uniform numbers below `chance`. The one of a given rank is a beta draw, which settles all those on
  // one side of it. A rank near the mean leaves a count whose mean is about the root of this one's.
  double binomial(double trials, double chance) {
    if (chance > 0.5) return trials - binomial(trials, 1 - chance);
    if (trials * chance < least_mean_to_split) {
      const double odds = chance / (1 - chance);
      return count(std::exp(trials * std::log1p(-chance)), [&](double k) { return (trials - k) * odds / (k + 1); });
    }
    const double rank = std::floor(trials * chance);
    const double below = gamma(rank);
    const double place = 1 / (1 + gamma(trials + 1 - rank) / below);
    if (place > chance) return binomial(rank - 1, chance / place);
    return rank + binomial(trials - rank, (chance - place) / (1 - place));
  }

  // It counts the arrivals before the time `rate`. That of a given rank is a gamma draw, and the earlier ones are
  // uniform.
  double poisson(double rate) {
    if (rate < least_mean_to_split) return count(std::exp(-rate), [&](double k) { return rate / (k + 1); });
    const double rank = std::floor(rate);
    const double time = gamma(rank);
    return time > rate ? binomial(rank - 1, rate / time) : rank + poisson(rate - time);
  }

 private:
  /// A count that is 0 with the given chance, and `ratio(k)` times as likely to be k + 1 as k.
  template <class Ratio>
  double count(double chance, const Ratio& ratio) {
    double left = uniform();
    for (double k = 0;; ++k) {
      left -= chance;
      chance *= ratio(k);
      if (left <= 0 || chance <= 0) return k;
    }
  }

  uint64_t state_;
};

}  // namespace

// A draw of shape a is one of shape a + 1, times a uniform number to the power of 1 / a.
double draw_log_gamma(uint64_t seed, double shape) {
  if (!(shape > 0 && std::isfinite(shape))) return NAN;
  SeededDraws draws(seed);
  if (shape >= 1) return std::log(draws.gamma(shape));
  const double larger = draws.gamma(shape + 1);
  return std::log(larger) + std::log(draws.uniform()) / shape;
}

double draw_poisson(uint64_t seed, double rate) {
  return rate >= 0 && std::isfinite(rate) ? SeededDraws(seed).poisson(rate) : NAN;
}

double draw_binomial(uint64_t seed, double trials, double chance) {
  const bool is_count = trials >= 0 && std::isfinite(trials) && trials == std::floor(trials);
  return is_count && chance >= 0 && chance <= 1 ? SeededDraws(seed).binomial(trials, chance) : NAN;
}

// Term k is t = z s / (a + k), where s is the term before. So its derivatives obey (a + k) t⁽ʲ⁾ = z s⁽ʲ⁾ - j t⁽ʲ⁻¹⁾.
double gamma_series(double a, double z, int order) {
  if (!(a > 0 && z >= 0 && z <= largest_gamma_series_point)) return NAN;
  std::array<double, highest_gamma_series_order + 1> terms{1};
  double sum = 0;
  for (double k = 0;; ++k) {
    const double inverse = 1 / (a + k);
    double lower = 0;
    for (int j = 0; j <= order; ++j) lower = terms[j] = ((k == 0 ? 1 : z) * terms[j] - j * lower) * inverse;
    sum += terms[order];
    if (!(std::abs(terms[order]) > 0x1p-56 * std::abs(sum))) return sum;
  }
}

}  // namespace topcell::kernels
