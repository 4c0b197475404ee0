// Regression with a Gaussian process. L-BFGS fits the kernel and the noise to samples of a sine, by their marginal
// likelihood. Points arrive in rounds, so the matrices grow, and one gradient graph serves all but the first round.

#include <topcell/topcell.h>

#include <cmath>
#include <functional>
#include <iostream>

#include "support/program.h"

namespace tc = topcell;
namespace linalg = topcell::linalg;

/// The covariances between a column of points and a row of them.
using Kernel = std::function<tc::Tensor(const tc::Tensor&, const tc::Tensor&)>;

struct Prediction {
  tc::Tensor mean;
  tc::Tensor variance;
};

/// A process that has seen the column `y` at the column `x`.
class Posterior {
 public:
  Posterior(const Kernel& kernel, const tc::Tensor& noise, const tc::Tensor& x, const tc::Tensor& y)
      : kernel_(kernel),
        x_(x),
        factor_(linalg::cholesky(kernel(x, tc::transpose(x)) + noise * noise * tc::eye(x.size(0), {tc::float64}))),
        whitened_y_(whitened(y)) {}

  /// But for a constant, minus the logarithm of the density of `y`.
  tc::Tensor loss() const { return tc::sum(tc::square(whitened_y_)) / 2 + tc::sum(tc::log(tc::diagonal(factor_))); }

  Prediction at(const tc::Tensor& points) const {
    const tc::Tensor weights = tc::transpose(whitened(kernel_(x_, tc::transpose(points))));
    return {tc::matmul(weights, whitened_y_), kernel_(points, points) - tc::sum(tc::square(weights), 1, true)};
  }

 private:
  tc::Tensor whitened(const tc::Tensor& b) const { return linalg::solve_triangular(factor_, b, {.upper = false}); }

  Kernel kernel_;
  tc::Tensor x_;
  tc::Tensor factor_;
  tc::Tensor whitened_y_;
};

/// Between two known points, Brownian motion has a straight line as its mean, and variance (t - t₀)(t₁ - t) / (t₁ -
/// t₀).
void check_brownian_bridge() {
  const auto column = [](double first, double second) {
    return tc::tensor({first, second}, {tc::float64}).unsqueeze(1);
  };
  const Kernel brownian = [](const tc::Tensor& s, const tc::Tensor& t) { return tc::minimum(s, t); };
  const Posterior bridge(brownian, tc::scalar(0.0), column(1, 5), column(2, 10));
  const auto [mean, variance] = bridge.at(column(2, 3));
  if (!tc::allclose(mean, column(4, 6)) || !tc::allclose(variance, column(0.75, 1))) {
    throw tc::Error("the posterior of Brownian motion is not a Brownian bridge");
  }
}

void fit_sine() {
  constexpr double true_noise = 0.1;
  const tc::Tensor all_x = 6 * tc::rand({160, 1}).to(tc::float64) - 3;
  const tc::Tensor all_y = tc::sin(2 * all_x) + true_noise * tc::randn({160, 1});

  const auto logarithm = [](double start) { return tc::parameter(tc::scalar(std::log(start), {tc::float64})); };
  const tc::Tensor log_variance = logarithm(1), log_length = logarithm(0.5), log_noise = logarithm(0.2);
  const tc::Tensors parameters{log_variance, log_length, log_noise};
  const Kernel kernel = [&](const tc::Tensor& s, const tc::Tensor& t) {
    return tc::exp(log_variance - tc::square((s - t) / tc::exp(log_length)) / 2);
  };

  tc::Cell cell("fit");
  for (const int64_t count : {20, 40, 80, 160}) {
    const tc::Tensor x = tc::slice(all_x, 0, 0, count), y = tc::slice(all_y, 0, 0, count);
    tc::optim::LBFGS(parameters, {.tolerance_grad = 1e-3}).step([&]() -> tc::ValueAndGradients {
      tc::Tape tape(cell, {x, y});
      const tc::Tensor loss = Posterior(kernel, tc::exp(log_noise), x, y).loss();
      return {loss, tape.gradient(loss, parameters)};
    });
    std::cout << count << " points: length " << tc::exp(log_length).item<double>() << ", noise "
              << tc::exp(log_noise).item<double>() << '\n';
  }

  const tc::Tensor grid = tc::linspace(-2.5, 2.5, 101, {tc::float64}).unsqueeze(1);
  const auto [mean, variance] = Posterior(kernel, tc::exp(log_noise), all_x, all_y).at(grid);
  const auto error = tc::amax(tc::abs(mean - tc::sin(2 * grid)) / tc::sqrt(variance)).item<double>();
  std::cout << cell.stats() << "largest error, in predicted deviations: " << error << '\n';
  if (!(error < 4)) throw tc::Error("the sine is not within four deviations of the prediction");
  if (!(std::abs(tc::exp(log_noise).item<double>() / true_noise - 1) < 0.2)) throw tc::Error("the noise is not 0.1");
}

int main(int argc, char** argv) {
  int64_t seed = 0;
  return run_program(argc, argv, "Fits a Gaussian process to a noisy sine.", {{"--seed", &seed, "Seed of the data"}},
                     [&] {
                       tc::manual_seed(seed);
                       check_brownian_bridge();
                       fit_sine();
                     });
}
