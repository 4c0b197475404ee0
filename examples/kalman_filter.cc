// A Kalman filter follows a body in a plane, from noisy positions. L-BFGS finds the sizes of the two noises, by the
// gradient of the likelihood through every step of the filter.

#include <topcell/topcell.h>

#include <cmath>
#include <iostream>

#include "support/program.h"

namespace tc = topcell;
namespace linalg = topcell::linalg;

/// The state is the column (x, y, vx, vy). In each unit of time a random acceleration pushes it.
struct Model {
  tc::Tensor motion = tc::tensor({{1, 0, 1, 0}, {0, 1, 0, 1}, {0, 0, 1, 0}, {0, 0, 0, 1}}, {tc::float64});
  tc::Tensor push = tc::tensor({{0.5, 0}, {0, 0.5}, {1, 0}, {0, 1}}, {tc::float64});
  tc::Tensor sensor = tc::eye(2, 4, {tc::float64});
};

/// Standard deviations.
struct Noises {
  tc::Tensor acceleration;
  tc::Tensor position;
};

tc::Tensors simulate(const Model& model, const Noises& noises, int64_t steps) {
  const auto normal = [] { return tc::randn({2, 1}).to(tc::float64); };
  tc::Tensor state = tc::zeros({4, 1}, {tc::float64});
  tc::Tensors positions;
  for (int64_t step = 0; step < steps; ++step) {
    state = tc::matmul(model.motion, state) + tc::matmul(model.push, noises.acceleration * normal());
    positions.push_back(tc::matmul(model.sensor, state) + noises.position * normal());
  }
  return positions;
}

struct Filtered {
  tc::Tensor loss;  // but for a constant, minus the logarithm of the likelihood, for each step
  tc::Tensor gain;  // of the last step
};

/// a b aᵀ
tc::Tensor sandwich(const tc::Tensor& a, const tc::Tensor& b) { return tc::matmul(tc::matmul(a, b), tc::transpose(a)); }

Filtered filter(const Model& model, const Noises& noises, const tc::Tensors& positions) {
  const tc::Tensor identity = tc::eye(2, {tc::float64});
  const tc::Tensor process_noise = sandwich(model.push, tc::square(noises.acceleration) * identity);
  const tc::Tensor sensor_noise = tc::square(noises.position) * identity;
  tc::Tensor mean = tc::zeros({4, 1}, {tc::float64}), covariance = tc::zeros({4, 4}, {tc::float64});
  tc::Tensor loss = tc::scalar(0, {tc::float64}), gain;
  for (const tc::Tensor& position : positions) {
    mean = tc::matmul(model.motion, mean);
    covariance = sandwich(model.motion, covariance) + process_noise;

    const tc::Tensor surprise = position - tc::matmul(model.sensor, mean);
    const tc::Tensor factor = linalg::cholesky(sandwich(model.sensor, covariance) + sensor_noise);
    loss = loss + tc::sum(surprise * linalg::cholesky_solve(surprise, factor)) / 2;
    loss = loss + tc::sum(tc::log(tc::diagonal(factor)));

    gain = tc::transpose(linalg::cholesky_solve(tc::matmul(model.sensor, covariance), factor));
    mean = mean + tc::matmul(gain, surprise);
    // Joseph's form, which rounding cannot make indefinite.
    covariance =
        sandwich(tc::eye(4, {tc::float64}) - tc::matmul(gain, model.sensor), covariance) + sandwich(gain, sensor_noise);
  }
  return {loss / std::ssize(positions), gain};
}

/// The gain that this model's filter settles at. It depends on the ratio of the two noises alone.
tc::Tensor steady_gain(double ratio) {
  const double root = (4 + ratio - std::sqrt(8 * ratio + ratio * ratio)) / 4;
  const double of_position = 1 - root * root, of_velocity = 2 * (1 - root) * (1 - root);
  return tc::tensor({{of_position, 0}, {0, of_position}, {of_velocity, 0}, {0, of_velocity}}, {tc::float64});
}

void track() {
  constexpr double true_acceleration = 0.3, true_position = 2;
  const Model model;
  const tc::Tensors positions = simulate(model, {tc::scalar(true_acceleration), tc::scalar(true_position)}, 300);

  const tc::Tensors logarithms{tc::parameter(tc::scalar(0, {tc::float64})),
                               tc::parameter(tc::scalar(0, {tc::float64}))};
  const auto noises = [&] { return Noises{tc::exp(logarithms[0]), tc::exp(logarithms[1])}; };
  tc::Cell cell("fit");
  tc::optim::LBFGS(logarithms, {.tolerance_grad = 1e-5}).step([&]() -> tc::ValueAndGradients {
    tc::Tape tape(cell);
    const tc::Tensor loss = filter(model, noises(), positions).loss;
    return {loss, tape.gradient(loss, logarithms)};
  });

  const auto acceleration = noises().acceleration.item<double>(), position = noises().position.item<double>();
  const tc::Tensor gain = filter(model, noises(), positions).gain;
  const auto error = tc::amax(tc::abs(gain - steady_gain(acceleration / position))).item<double>();
  std::cout << cell.stats() << "noise of the acceleration: " << acceleration << ", of the position: " << position
            << "\ndistance from the steady gain: " << error << '\n';
  if (!(error < 1e-12)) throw tc::Error("the gain has not settled where it should");
  if (!(std::abs(acceleration / true_acceleration - 1) < 0.3 && std::abs(position / true_position - 1) < 0.15)) {
    throw tc::Error("the noises are not near 0.3 and 2");
  }
}

int main(int argc, char** argv) {
  int64_t seed = 0;
  return run_program(argc, argv, "Fits the noises of a Kalman filter.", {{"--seed", &seed, "Seed of the track"}}, [&] {
    tc::manual_seed(seed);
    track();
  });
}
