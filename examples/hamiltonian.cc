// Hamiltonian Monte Carlo for the posterior of a normal distribution's mean and precision. The prior is conjugate, so
// the posterior's moments are known. A path may wander to a precision below 0: the model then gives a status and no
// error, and the proposal is rejected.

#include <topcell/topcell.h>

#include <cmath>
#include <iostream>

#include "support/program.h"

namespace tc = topcell;
namespace dist = topcell::distributions;

constexpr double prior_shape = 2, prior_rate = 2;

/// A mean and a precision, with the logarithm of the posterior's density there and its gradient.
struct Point {
  tc::Tensor position, log_density, slope;
  bool is_valid;
};

Point evaluate(const tc::Cell& cell, const tc::Tensor& data, const tc::Tensor& position) {
  tc::Tape tape(cell, position);
  tape.watch(position);
  const tc::Tensor mean = position(0), precision = position(1);
  const tc::Tensor scale = tc::rsqrt(precision);
  const dist::Normal likelihood(mean, scale, {.validate = false});
  const tc::Tensor prior = dist::Gamma(prior_shape, prior_rate, {.validate = false}).log_prob(precision) +
                           dist::Normal(0, scale, {.validate = false}).log_prob(mean);
  const tc::Tensor log_density = prior + tc::sum(likelihood.log_prob(data));
  return {position, log_density, tape.gradient(log_density, position)[0], likelihood.is_valid().item<bool>()};
}

/// Follows the dynamics from a random momentum, for a random number of leapfrog steps. Gives whether `point` moved.
bool move(const tc::Cell& cell, const tc::Tensor& data, Point& point) {
  constexpr double step = 0.15;
  const dist::Independent momenta(dist::Normal(tc::zeros_like(point.position), 1), 1);
  tc::Tensor momentum = momenta.sample();
  const tc::Tensor before = point.log_density + momenta.log_prob(momentum);
  Point next = point;
  for (auto left = tc::randint(2, 8, {}).item<int64_t>(); left > 0; --left) {
    momentum += step / 2 * next.slope;
    next = evaluate(cell, data, next.position + step * momentum);
    if (!next.is_valid) return false;
    momentum += step / 2 * next.slope;
  }
  const tc::Tensor gain = next.log_density + momenta.log_prob(momentum) - before;
  const bool accepts = (tc::log(tc::rand({})) < gain).item<bool>();
  if (accepts) point = next;
  return accepts;
}

void compare(const char* name, const tc::Tensor& draws, const dist::Distribution& exact) {
  const auto mean = tc::mean(draws).item<double>(), deviation = tc::stddev(draws).item<double>();
  const auto true_mean = exact.mean().item<double>(), true_deviation = exact.stddev().item<double>();
  std::cout << name << ": " << mean << " ± " << deviation << ", exactly " << true_mean << " ± " << true_deviation
            << '\n';
  if (!(std::abs(mean - true_mean) < 0.15 * true_deviation && std::abs(deviation / true_deviation - 1) < 0.15)) {
    throw tc::Error("the draws do not have the posterior's moments");
  }
}

void sample(int64_t count) {
  const tc::Tensor data = tc::tensor({1.2, 0.4, 2.3, 1.9, -0.3, 1.1, 0.8, 2.6}, {tc::float64});
  const tc::Cell cell("posterior");
  Point point = evaluate(cell, data, tc::tensor({0.0, 1.0}, {tc::float64}));
  tc::Tensors chain;
  int64_t accepted = 0;
  for (int warm_up = 0; warm_up < 100; ++warm_up) move(cell, data, point);
  while (std::ssize(chain) < count) {
    accepted += move(cell, data, point);
    chain.push_back(point.position);
  }
  std::cout << cell.stats() << accepted << " of " << count << " proposals were accepted\n";

  // The prior counts as one more observation, at 0.
  const int64_t weight = data.numel() + 1;
  const tc::Tensor centre = tc::sum(data) / weight;
  const double shape = prior_shape + data.numel() / 2.0;
  const tc::Tensor rate = prior_rate + (tc::sum(tc::square(data)) - weight * tc::square(centre)) / 2;
  const tc::Tensor draws = tc::stack(chain, 1);
  compare("mean", draws(0), dist::StudentT(2 * shape, centre, tc::sqrt(rate / (shape * weight))));
  compare("precision", draws(1), dist::Gamma(shape, rate));
}

int main(int argc, char** argv) {
  int64_t draws = 2000, seed = 0;
  return run_program(argc, argv, "Samples a posterior by Hamiltonian Monte Carlo.",
                     {{"--draws", &draws, "Length of the chain"}, {"--seed", &seed, "Seed of the chain"}}, [&] {
                       tc::manual_seed(seed);
                       sample(draws);
                     });
}
