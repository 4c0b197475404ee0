// Model-agnostic meta-learning: finds weights from which a few gradient steps on ten points fit any sine wave. The
// outer gradient passes through those steps.

#include <topcell/topcell.h>

#include <iostream>
#include <numbers>

#include "support/program.h"
#include "support/progress.h"

namespace tc = topcell;
namespace nn = topcell::nn;

constexpr int64_t inner_steps = 2, tasks_per_step = 4, steps_per_epoch = 500;
constexpr double inner_lr = 0.01;

/// Row 0 holds the points to adapt to, and row 1 those to be judged on.
struct Task {
  tc::Tensor x = 10 * tc::rand({2, 10, 1}) - 5;
  tc::Tensor amplitude = 0.1 + 4.9 * tc::rand(1);
  tc::Tensor y = amplitude * tc::sin(x + std::numbers::pi * tc::rand(1));
};

/// The loss after adapting. The net's own parameters never change here.
tc::Tensor adapted_loss(tc::Tape& tape, const nn::Sequential& net, const Task& task) {
  tc::Tensors weights = net.parameters();
  for (int64_t step = 0; step < inner_steps; ++step) {
    const tc::Tensor loss = tc::mse_loss(nn::call_with(net, weights, task.x(0)), task.y(0));
    const tc::Gradients gradients = tape.gradient(loss, weights, {.differentiable = true});
    tc::Tensors updated;
    for (const tc::Tensor& weight : weights) updated.push_back(weight - inner_lr * gradients[weight]);
    weights = updated;
  }
  return tc::mse_loss(nn::call_with(net, weights, task.x(1)), task.y(1));
}

void meta_train(int64_t epochs) {
  const nn::Sequential net{nn::Linear(1, 40), nn::ReLU(), nn::Linear(40, 40), nn::ReLU(), nn::Linear(40, 1)};
  tc::optim::Adam adam(net.parameters(), {.lr = 3e-3});
  tc::optim::Accumulator accumulator(net.parameters());
  tc::Cell cell("train");
  for (int64_t epoch = 1; epoch <= epochs; ++epoch) {
    Progress progress(epoch, epochs, steps_per_epoch * tasks_per_step);
    for (int64_t step = 0; step < steps_per_epoch; ++step) {
      for (const Task& task : std::vector<Task>(tasks_per_step)) {
        tc::Tape tape(cell, {task.x, task.y});
        const tc::Tensor loss = adapted_loss(tape, net, task);
        accumulator.add(tape.gradient(loss, net.parameters()));
        progress.step(loss.item<double>());
      }
      tc::Gradients gradients = accumulator.take();
      tc::optim::clip_grad_norm(gradients, 10);
      adam.step(gradients);
    }
  }

  const std::vector<Task> unseen(200);
  double before = 0, after = 0;
  for (const Task& task : unseen) {
    tc::Tape tape;
    before += tc::mse_loss(net(task.x(1)), task.y(1)).item<double>() / unseen.size();
    after += adapted_loss(tape, net, task).item<double>() / unseen.size();
  }
  std::cout << cell.stats() << "loss on new waves: " << before << " before adapting, " << after << " after\n";
}

int main(int argc, char** argv) {
  int64_t epochs = 5, seed = 0;
  return run_program(argc, argv, "Learns to fit sine waves from ten points.",
                     {{"--epochs", &epochs, "Rounds of 500 steps"}, {"--seed", &seed, "Seed of everything random"}},
                     [&] {
                       tc::manual_seed(seed);
                       meta_train(epochs);
                     });
}
