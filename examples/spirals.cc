// Tells three interleaved spirals apart. It needs no data set, and its short last batch causes one rebuild.

#include <topcell/topcell.h>

#include <cstdio>
#include <iostream>
#include <numbers>

#include "support/program.h"
#include "support/progress.h"

namespace tc = topcell;
namespace nn = topcell::nn;

constexpr int64_t arms = 3;

struct Points {
  tc::Tensor places;
  tc::Tensor labels;
};

Points spirals(int64_t count) {
  const tc::Tensor labels = tc::randint(0, arms, count);
  const tc::Tensor radius = 0.1 + 0.9 * tc::rand(count);
  const tc::Tensor turns = radius + labels / arms + 0.04 * tc::randn(count);
  const tc::Tensor angle = 2 * std::numbers::pi * turns;
  return {tc::stack({radius * tc::cos(angle), radius * tc::sin(angle)}, 1), labels};
}

struct Net : nn::Module {
  nn::Linear& first = add("first", nn::Linear(2, 64));
  nn::Linear& second = add("second", nn::Linear(64, 64));
  nn::Linear& head = add("head", nn::Linear(64, arms));

  tc::Tensor operator()(const tc::Tensor& x) const { return head(tc::relu(second(tc::relu(first(x))))); }
};

void train_and_test(int64_t epochs, int64_t seed) {
  tc::manual_seed(seed);
  const Points known = spirals(30000), unseen = spirals(5000);
  Net net;
  tc::optim::Adam adam(net.parameters(), {.lr = 3e-3});
  nn::Loader batches({known.places, known.labels}, {.batch_size = 128, .shuffle = true, .seed = seed});

  auto step = tc::value_and_grad([&](const tc::Tensor& x, const tc::Tensor& y) { return tc::cross_entropy(net(x), y); },
                                 net.parameters(), tc::Cell("train"));
  while (batches.epoch() < epochs) {
    Progress progress(batches.epoch() + 1, epochs, batches.size());
    for (const auto& [x, y] : batches) {
      const auto [loss, gradients] = step(x, y);
      adam.step(gradients);
      progress.step(loss.item<double>());
    }
  }

  const tc::Tensor right = tc::argmax(net(unseen.places), 1) == unseen.labels;
  std::cout << step.cell().explain() << step.cell().stats();
  std::printf("test accuracy: %.4f\n", right.to(tc::float64).mean().item<double>());
}

int main(int argc, char** argv) {
  int64_t epochs = 5, seed = 0;
  return run_program(argc, argv, "Trains a classifier on spirals.",
                     {{"--epochs", &epochs, "Passes over the points"}, {"--seed", &seed, "Seed of everything random"}},
                     [&] { train_and_test(epochs, seed); });
}
