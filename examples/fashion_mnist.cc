// Trains a classifier on Fashion-MNIST. An epoch's last batch has 96 rows instead of 128, so the cell records the step,
// rebuilds it once with an unknown batch size, and reuses it from then on.

#include <topcell/topcell.h>

#include <cstdio>
#include <filesystem>
#include <iostream>

#include "fashion_mnist_flags.h"
#include "support/progress.h"

namespace tc = topcell;
namespace nn = topcell::nn;

nn::Sequential mlp() {
  return nn::Sequential{nn::Flatten(),        nn::Linear(784, 256), nn::ReLU(),
                        nn::Linear(256, 128), nn::ReLU(),           nn::Linear(128, 10)};
}

nn::Sequential cnn() {
  return nn::Sequential{nn::Conv2d(1, 16, 3, {.padding = 1}),
                        nn::ReLU(),
                        nn::MaxPool2d(2),
                        nn::Conv2d(16, 32, 3, {.padding = 1}),
                        nn::ReLU(),
                        nn::MaxPool2d(2),
                        nn::Flatten(),
                        nn::Linear(32 * 7 * 7, 128),
                        nn::ReLU(),
                        nn::Linear(128, 10)};
}

/// From uint8[n, 28, 28] to float32[n, 1, 28, 28], between 0 and 1.
tc::Tensor pixels(const tc::Tensor& images) { return images.unsqueeze(1) / 255.0; }

double accuracy(const nn::Sequential& net, const tc::LabeledImages& data) {
  double right = 0;
  for (const auto& [images, labels] : nn::Loader({data.images, data.labels}, {.batch_size = 500})) {
    right += tc::sum(tc::argmax(net(pixels(images)), 1) == labels).item<double>();
  }
  return right / data.labels.numel();
}

void train_and_test(const Flags& flags) {
  const tc::Mnist data = tc::read_mnist(flags.data);
  tc::manual_seed(flags.seed);
  nn::Sequential net = flags.model == "cnn" ? cnn() : mlp();
  tc::optim::Adam adam(net.parameters(), {.lr = 1e-3});
  nn::Loader batches({data.train.images, data.train.labels}, {.batch_size = 128, .shuffle = true, .seed = flags.seed});

  const tc::Checkpoint checkpoint({{"model", net}, {"optimizer", adam}, {"loader", batches}});
  if (std::filesystem::exists(flags.checkpoint)) {
    checkpoint.load(flags.checkpoint);
    std::cout << "resumed after epoch " << batches.epoch() << '\n';
  }

  tc::Cell train("train");
  while (batches.epoch() < flags.epochs) {
    Progress progress(batches.epoch() + 1, flags.epochs, batches.size());
    for (const auto& [images, labels] : batches) {
      const tc::Tensor x = pixels(images);
      tc::Tape tape(train, {x, labels});
      const tc::Tensor loss = tc::cross_entropy(net(x), labels);
      adam.step(tape.gradient(loss, net.parameters()));
      progress.step(loss.item<double>());
    }
    if (!flags.checkpoint.empty()) checkpoint.save(flags.checkpoint);
  }

  std::cout << train.explain() << train.stats();
  std::printf("test accuracy: %.4f\n", accuracy(net, data.test));
}

int main(int argc, char** argv) { return run_with_flags(argc, argv, train_and_test); }
