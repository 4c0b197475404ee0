// Trains a classifier on Fashion-MNIST. An epoch's last batch has 96 rows instead of 128, so the cell records the step,
// rebuilds it once with an unknown batch size, and reuses it from then on.

#include <topcell/topcell.h>

#include <cstdio>
#include <filesystem>
#include <iostream>

#include "fashion_mnist_flags.h"
#include "fashion_mnist_nets.h"
#include "support/progress.h"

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
  std::optional<tc::SummaryWriter> writer;
  if (!flags.logdir.empty()) writer.emplace(flags.logdir);

  tc::Cell train("train");
  for (int64_t step = batches.epoch() * batches.size(); batches.epoch() < flags.epochs;) {
    Progress progress(batches.epoch() + 1, flags.epochs, batches.size());
    for (const auto& [images, labels] : batches) {
      const tc::Tensor x = pixels(images);
      tc::Tape tape(train, {x, labels});
      const tc::Tensor loss = tc::cross_entropy(net(x), labels);
      adam.step(tape.gradient(loss, net.parameters()));
      progress.step(loss.item<double>());
      if (writer) writer->set_step(++step);
      tc::scalar_summary("loss", loss);
    }
    if (writer) log_epoch(*writer, train, net, data.test);
    if (!flags.checkpoint.empty()) checkpoint.save(flags.checkpoint);
  }

  std::cout << train.explain() << train.stats();
  std::printf("test accuracy: %.4f\n", accuracy(net, data.test));
}

int main(int argc, char** argv) { return run_with_flags(argc, argv, train_and_test); }
