// A Levenberg–Marquardt fit of two peaks on a decaying background. There are many points and few parameters, so forward
// mode gives the Jacobian in one pass.

#include <topcell/topcell.h>

#include <iostream>

#include "support/program.h"

namespace tc = topcell;

/// `p` holds the background's height and rate, and then each peak's height, centre and width.
tc::Tensor curve(const tc::Tensor& p, const tc::Tensor& t) {
  const auto peak = [&](int first) { return p(first) * tc::exp(-tc::square((t - p(first + 1)) / p(first + 2))); };
  return p(0) * tc::exp(-p(1) * t) + peak(2) + peak(5);
}

tc::Tensor fit(tc::Tensor p, const tc::Tensor& t, const tc::Tensor& measured) {
  const auto cost = [&](const tc::Tensor& guess) { return tc::mse_loss(curve(guess, t), measured).item<double>(); };
  double damping = 0.01, best = cost(p);
  for (int step = 1; step <= 100; ++step) {
    // (JᵀJ + damping · diag(JᵀJ)) move = Jᵀ (measured - curve)
    const tc::Tensor j = tc::jacfwd(curve)(p, t);
    const tc::Tensor normal = tc::matmul(tc::transpose(j), j);
    const tc::Tensor damped = normal + damping * tc::diag(tc::diagonal(normal));
    const tc::Tensor trial = p + tc::linalg::solve(damped, tc::matmul(measured - curve(p, t), j));
    const double reached = cost(trial);
    std::cout << "step " << step << ": mean squared error " << reached << ", damping " << damping << '\n';
    if (std::abs(best - reached) <= 1e-9 * best) break;
    damping *= reached < best ? 0.3 : 4;
    if (reached < best) {
      p = trial;
      best = reached;
    }
  }
  return p;
}

int main(int argc, char** argv) {
  int64_t points = 2000, seed = 0;
  return run_program(argc, argv, "Fits a curve with eight parameters to noisy points.",
                     {{"--points", &points, "Measurements"}, {"--seed", &seed, "Seed of their noise"}}, [&] {
                       tc::manual_seed(seed);
                       const tc::Tensor t = tc::linspace(0, 10, points, {tc::float64});
                       const tc::Tensor truth = tc::tensor({3.0, 0.4, 2.0, 4.0, 0.6, 1.5, 7.0, 0.9}, {tc::float64});
                       const tc::Tensor guess = tc::tensor({1.0, 1.0, 1.0, 3.5, 1.0, 1.0, 7.5, 1.0}, {tc::float64});
                       const tc::Tensor found = fit(guess, t, curve(truth, t) + 0.05 * tc::randn_like(t));
                       std::cout << "parameters: " << found << "\nlargest error of a parameter: "
                                 << tc::amax(tc::abs(found - truth)).item<double>() << '\n';
                     });
}
