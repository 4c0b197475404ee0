#pragma once

#include "checks.h"

/// A run with each kind of state that a checkpoint can hold.
struct Training {
  Training() {
    for (const tc::Tensor& parameter : net.parameters()) parameter.copy_from(tc::cos(counting(parameter.shape())));
  }

  /// Gives the loss.
  double step(const tc::Cell& cell) {
    auto rows = sampler.next();
    if (!rows) rows = sampler.next();
    const tc::Tensor x = tc::sin(counting({5, 2}))(tc::tensor(rows.value_or(tc::Ints())));
    tc::Tape tape(cell, x);
    const tc::Tensor loss =
        tc::mse_loss(net(x) + tc::sum(tc::cat(offsets)), tc::rand({x.size(0), 1}, {.generator = noise}));
    const tc::Gradients gradients = tape.gradient(loss, tc::join(net.parameters(), offsets));
    adam.step(gradients);
    sgd.step(gradients);
    rmsprop.step(gradients);
    accumulator.add(gradients);
    schedule.step();
    plateau.step(loss.item<double>());
    lbfgs.step(tc::value_and_grad([&] { return tc::sum(tc::cosh(point)); }, point, tc::Cell("fit", {.cache = false})));
    last_loss.copy_from(loss);
    return loss.item<double>();
  }

  tc::nn::Sequential net{tc::nn::Linear(2, 3, {.bias = false}), tc::nn::BatchNorm1d(3), tc::tanh, tc::nn::Linear(3, 1)};
  tc::Tensors offsets{tc::parameter(tc::zeros(1)), tc::parameter(tc::zeros(1))};
  tc::Tensor point = tc::parameter(tc::tensor({5.0, -3.0}, {.dtype = tc::float64}));
  tc::Tensor last_loss = tc::zeros({});
  tc::Generator noise{3};
  tc::nn::Sampler sampler{5, {.batch_size = 3, .shuffle = true, .seed = 4}};
  tc::optim::Adam adam{net.parameters(), {.lr = 0.1}};
  tc::optim::SGD sgd{offsets[0], {.lr = 0.1, .momentum = 0.9}};
  tc::optim::RMSprop rmsprop{offsets[1], {.momentum = 0.5, .centered = true}};
  tc::optim::LBFGS lbfgs{point, {.max_iter = 1, .history_size = 2}};
  tc::optim::Accumulator accumulator{offsets};
  tc::optim::Schedule schedule{adam, tc::optim::step_lr(2, 0.5)};
  tc::optim::ReduceLROnPlateau plateau{sgd};
  tc::Checkpoint checkpoint{{tc::Checkpoint::Part("model", net),
                             {"first", offsets[0]},
                             {"second", offsets[1]},
                             {"point", point},
                             {"last_loss", last_loss},
                             {"noise", noise},
                             {"sampler", sampler},
                             {"adam", adam},
                             {"sgd", sgd},
                             {"rmsprop", rmsprop},
                             {"lbfgs", lbfgs},
                             {"accumulator", accumulator},
                             {"schedule", schedule},
                             {"plateau", plateau}}};
};
