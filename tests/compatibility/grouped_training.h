#pragma once

#include "checks.h"

/// A run whose parameters have names and lie in groups. All have one shape, so that only a name tells them apart.
/// If `reversed`, it has its members and its groups in the other order.
struct GroupedTraining {
  static tc::nn::Module pair(const std::string& first, const std::string& second, bool reversed) {
    tc::nn::Module module;
    for (const std::string& name : {reversed ? second : first, reversed ? first : second}) {
      module.add_parameter(name, name == first ? reals({1, -2}) : reals({0.5, 3}));
    }
    return module;
  }

  static tc::optim::SGD grouped(const tc::nn::Module& net, bool reversed) {
    const auto options_of = [](bool is_gain) {
      return tc::SGDOptions{.lr = is_gain ? 0.02 : 0.1, .momentum = is_gain ? 0 : 0.9};
    };
    tc::optim::SGD sgd(net.parameters()[0], options_of(!reversed));
    sgd.add_group(net.parameters()[1], options_of(reversed));
    return sgd;
  }

  explicit GroupedTraining(bool reversed = false)
      : net(pair("gain", "shift", reversed)), point(pair("u", "v", reversed)), sgd(grouped(net, reversed)) {}

  /// Gives the sum of the two losses.
  double step() {
    auto rows = sampler.next();
    if (!rows) rows = sampler.next();
    const tc::Tensor x = tc::dropout(tc::sin(counting({7, 2}))(tc::tensor(rows.value_or(tc::Ints()))), 0.25);
    const tc::Tensor gain = tc::tensor_named(net.state(), "gain"), shift = tc::tensor_named(net.state(), "shift");
    tc::Tape tape;
    const tc::Tensor loss = tc::mean(tc::square(x * gain + shift));
    const tc::Gradients gradients = tape.gradient(loss, net.parameters());
    sgd.step(gradients);
    accumulator.add(gradients);
    if (tc::tensor_named(accumulator.state(), "weight").item<int>() == 2) adam.step(accumulator.take());
    schedule.step();

    const tc::Tensor u = tc::tensor_named(point.state(), "u"), v = tc::tensor_named(point.state(), "v");
    const auto objective = [&] { return tc::sum(tc::cosh(u) + 3 * tc::square(v - u * u)); };
    return loss.item<double>() + lbfgs.step(tc::value_and_grad(objective, point.parameters())).loss;
  }

  tc::nn::Module net, point;
  tc::optim::SGD sgd;
  tc::optim::Adam adam{net.parameters(), {.lr = 0.1}};
  tc::optim::Accumulator accumulator{net.parameters()};
  tc::optim::Schedule schedule{sgd, tc::optim::step_lr(2, 0.5)};
  tc::optim::LBFGS lbfgs{point.parameters(), {.max_iter = 1, .history_size = 2}};
  tc::nn::Sampler sampler{7, {.batch_size = 2, .shuffle = true}};
  tc::Checkpoint checkpoint{{tc::Checkpoint::Part("model", net),
                             {"point", point},
                             {"sgd", sgd},
                             {"adam", adam},
                             {"accumulator", accumulator},
                             {"schedule", schedule},
                             {"lbfgs", lbfgs},
                             {"sampler", sampler}}};
};
