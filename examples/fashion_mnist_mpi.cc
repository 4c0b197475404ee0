// fashion_mnist.cc on several processes, which split each batch of 128: `mpirun -n 2 fashion_mnist_mpi`.
// Rank 0 alone prints, reads the checkpoint and writes files.

#include <topcell/mpi.h>
#include <topcell/topcell.h>

#include <cstdio>
#include <filesystem>
#include <iostream>

#include "fashion_mnist_flags.h"
#include "fashion_mnist_nets.h"
#include "support/progress.h"

void train_and_test(const Flags& flags) {
  const tc::mpi::World world;
  const bool leads = world.rank() == 0;
  const tc::Mnist data = tc::read_mnist(flags.data);
  tc::manual_seed(flags.seed);
  nn::Sequential net = flags.model == "cnn" ? cnn() : mlp();
  tc::optim::Adam adam(net.parameters(), {.lr = 1e-3});
  nn::Loader batches({data.train.images, data.train.labels},
                     {.batch_size = 128, .shuffle = true, .seed = flags.seed, .shard = world.shard()});

  const tc::Checkpoint checkpoint({{"model", net}, {"optimizer", adam}, {"loader", batches}});
  if (leads && std::filesystem::exists(flags.checkpoint)) {
    checkpoint.load(flags.checkpoint);
    std::cout << "resumed after epoch " << batches.epoch() << '\n';
  }
  world.broadcast(checkpoint);
  std::optional<tc::SummaryWriter> writer;
  if (leads && !flags.logdir.empty()) writer.emplace(flags.logdir);

  tc::Cell train("train");
  for (int64_t step = batches.epoch() * batches.size(); batches.epoch() < flags.epochs;) {
    // Under mpirun, even a log file looks like a terminal.
    Progress progress(batches.epoch() + 1, flags.epochs, batches.size(), /*with_bar=*/false);
    for (const auto& [images, labels] : batches) {
      const tc::Tensor x = pixels(images);
      tc::Tape tape(train, {x, labels});
      const tc::Tensor own_loss = tc::cross_entropy(net(x), labels);
      adam.step(world.average(tape.gradient(own_loss, net.parameters()), x.size(0)));
      const tc::Tensor loss = world.average(own_loss, x.size(0));
      if (leads) progress.step(loss.item<double>());
      if (writer) writer->set_step(++step);
      tc::scalar_summary("loss", loss);
    }
    if (writer) log_epoch(*writer, train, net, data.test);
    if (leads && !flags.checkpoint.empty()) checkpoint.save(flags.checkpoint);
  }

  if (!leads) return;
  std::cout << train.explain() << train.stats();
  std::printf("test accuracy: %.4f\n", accuracy(net, data.test));
}

int main(int argc, char** argv) { return run_with_flags(argc, argv, train_and_test); }
