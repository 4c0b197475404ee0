// Training with differential privacy (DP-SGD): each sample's gradient is clipped, so that no one sample can move the
// weights far, and noise hides what is left. `vmap` gives all those gradients in one pass.

#include <topcell/topcell.h>

#include <iostream>

#include "support/program.h"

namespace tc = topcell;
namespace nn = topcell::nn;

struct Settings {
  int64_t steps = 400, batch = 128, seed = 0;
  double clip = 1, noise = 1;
};

/// Points in a square, whose class says whether they lie in a circle.
struct Points {
  explicit Points(int64_t count) : x(4 * tc::rand({count, 2}) - 2) {}

  tc::Tensor x;
  tc::Tensor labels = (tc::sum(x * x, 1) < 2.5).to(tc::int64);
};

/// The gradient of one sample's loss, scaled down to a norm of at most `clip`.
tc::Tensors clipped_gradient(const nn::Sequential& net, const tc::Tensor& x, const tc::Tensor& label, double clip) {
  tc::Tape tape;
  const tc::Tensors gradients = tape.gradient(tc::cross_entropy(net(x), label), net.parameters()).values();
  tc::Tensor squares = tc::scalar(0.0);
  for (const tc::Tensor& gradient : gradients) squares += tc::sum(tc::square(gradient));
  const tc::Tensor scale = clip / tc::clamp(tc::sqrt(squares), clip);
  tc::Tensors clipped;
  for (const tc::Tensor& gradient : gradients) clipped.push_back(scale * gradient);
  return clipped;
}

void train(const Settings& settings) {
  const nn::Sequential net{nn::Linear(2, 32), nn::ReLU(), nn::Linear(32, 2)};
  tc::optim::Adam adam(net.parameters(), {.lr = 0.03});
  const auto per_sample = tc::vmap(
      [&](const tc::Tensor& x, const tc::Tensor& label) { return clipped_gradient(net, x, label, settings.clip); });
  for (int64_t step = 0; step < settings.steps; ++step) {
    const Points batch(settings.batch);
    tc::Tensors noisy;
    for (const tc::Tensor& gradients : per_sample(batch.x, batch.labels)) {
      const tc::Tensor total = tc::sum(gradients, 0);
      noisy.push_back((total + settings.noise * settings.clip * tc::randn_like(total)) / settings.batch);
    }
    adam.step(tc::Gradients(net.parameters(), noisy));
  }
  const Points unseen(2000);
  const tc::Tensor is_right = tc::argmax(net(unseen.x), 1) == unseen.labels;
  std::cout << "accuracy on new points: " << tc::mean(is_right.to(tc::float32)).item<double>() << '\n';
}

int main(int argc, char** argv) {
  Settings settings;
  return run_program(argc, argv, "Trains a classifier on clipped and noisy gradients.",
                     {{"--steps", &settings.steps, "Updates"},
                      {"--batch", &settings.batch, "Samples in each"},
                      {"--clip", &settings.clip, "The largest norm of a sample's gradient"},
                      {"--noise", &settings.noise, "The noise's deviation, as a multiple of that norm"},
                      {"--seed", &settings.seed, "Seed of everything random"}},
                     [&] {
                       tc::manual_seed(settings.seed);
                       train(settings);
                     });
}
