// Solves u'' + π² sin(πx) = 0 with u(-1) = u(1) = 0, whose solution is sin(πx). The loss holds a net's second
// derivative by its input, so each step differentiates three times.

#include <topcell/topcell.h>

#include <iostream>
#include <numbers>

#include "support/program.h"

namespace tc = topcell;
namespace nn = topcell::nn;
using std::numbers::pi;

struct Solution : nn::Module {
  nn::Sequential& net =
      add("net", nn::Sequential{nn::Linear(1, 20), nn::Tanh(), nn::Linear(20, 20), nn::Tanh(), nn::Linear(20, 1)});

  /// The first factor meets the boundary conditions, whatever the net gives.
  tc::Tensor operator()(const tc::Tensor& x) const { return (1 - x * x) * net(x); }
};

tc::Tensor grid(int64_t points) { return tc::linspace(-1, 1, points, {tc::float64}).unsqueeze(1); }

void solve(int64_t iterations) {
  Solution u;
  u.to(tc::float64);
  const tc::Tensor x = grid(64);
  const tc::Tensor source = pi * pi * tc::sin(pi * x);

  tc::Cell cell("train");
  const auto objective = [&]() -> tc::ValueAndGradients {
    tc::Tape tape(cell, x);
    tape.watch(x);
    // Each row depends on its own x alone, so the gradient of the sum holds every row's derivative.
    const tc::Tensor slope = tape.gradient(tc::sum(u(x)), x, {.differentiable = true})[0];
    const tc::Tensor curvature = tape.gradient(tc::sum(slope), x, {.differentiable = true})[0];
    const tc::Tensor loss = tc::mean(tc::square(curvature + source));
    return {loss, tape.gradient(loss, u.parameters())};
  };
  tc::optim::LBFGS lbfgs(u.parameters(), {.max_iter = iterations});
  const tc::optim::LBFGSResult result = lbfgs.step(objective);
  std::cout << "loss " << result.loss << " after " << result.iterations << " iterations: " << result.stop << '\n';

  const tc::Tensor fine = grid(1001);
  const auto error = tc::amax(tc::abs(u(fine) - tc::sin(pi * fine))).item<double>();
  std::cout << cell.stats() << "largest error: " << error << '\n';
  if (!(error < 1e-3)) throw tc::Error("the solution is not within 0.001 of sin(πx)");
}

int main(int argc, char** argv) {
  int64_t iterations = 500, seed = 0;
  return run_program(argc, argv, "Solves a differential equation with a net.",
                     {{"--iterations", &iterations, "Limit for L-BFGS"}, {"--seed", &seed, "Seed of the weights"}},
                     [&] {
                       tc::manual_seed(seed);
                       solve(iterations);
                     });
}
