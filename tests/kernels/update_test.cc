#include "kernels/families/update.h"

#include <array>

#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

// One weight, and its optimizer's state.
struct Slot {
  double weight;
  std::array<double, 3> state;
};

using UpdateKernel = std::function<void(Weights weights, std::array<void*, 3> state, int64_t step)>;
using UpdateReference = std::function<void(Slot& slot, double gradient, int64_t step)>;

// Three steps from a state of zeros. Gradients stay away from 0, where these rules magnify rounding.
void expect_steps(int64_t count, const UpdateKernel& kernel, const UpdateReference& reference) {
  const Numbers start = random_numbers(count, 1);
  std::array<Numbers, 3> gradients;
  for (int i = 0; i < 3; ++i) {
    gradients[i] = random_numbers(count, 2 + i);
    for (double& g : gradients[i]) g = static_cast<float>(g + std::copysign(0.5, g));
  }
  Numbers expected;
  for (int64_t i = 0; i < count; ++i) {
    Slot slot{start[i], {}};
    for (int step = 1; step <= 3; ++step) reference(slot, gradients[step - 1][i], step);
    expected.push_back(slot.weight);
  }
  expect_everywhere(expected, 4, [&](DType dtype) {
    FloatArray weights(dtype, {count}, start), a(dtype, {count}, Numbers(count)), b = a, c = a;
    for (int step = 1; step <= 3; ++step) {
      FloatArray gradient(dtype, {count}, gradients[step - 1]);
      kernel({dtype, count, weights.data(), gradient.data()}, {a.data(), b.data(), c.data()}, step);
    }
    return weights.values();
  });
}

void expect_adam(int64_t count, AdamStep o) {
  expect_steps(
      count,
      [&](Weights weights, auto state, int64_t step) {
        o.step = step;
        adam_update(weights, state[0], state[1], o);
      },
      [&](Slot& slot, double g, int64_t step) {
        auto& [mean, square, unused] = slot.state;
        (o.decoupled ? slot.weight : g) += (o.decoupled ? -o.lr : 1) * o.weight_decay * slot.weight;
        mean += (1 - o.beta1) * (g - mean);
        square = o.beta2 * square + (1 - o.beta2) * g * g;
        slot.weight -=
            o.lr * mean / (1 - std::pow(o.beta1, step)) / (std::sqrt(square / (1 - std::pow(o.beta2, step))) + o.eps);
      });
}

TEST(Update, Adam) {
  expect_adam(37, {0.1, 0.9, 0.999, 1e-8, 0, false, 0});
  expect_adam(37, {0.1, 0.5, 0.9, 0.01, 0.1, false, 0});
  expect_adam(160'001, {0.1, 0.9, 0.999, 0.01, 0.1, true, 0});
}

TEST(Update, AnIdleMeanReachesZero) {
  float weight = 1, gradient = 0, mean = 1, mean_square = 1;
  for (int step = 1; step <= 1000; ++step) {
    adam_update({float32, 1, &weight, &gradient}, &mean, &mean_square, {1e-3, 0.9, 0.999, 1e-8, 0, false, step});
  }
  EXPECT_EQ(mean, 0);
}

TEST(Update, Sgd) {
  for (SgdStep o :
       {SgdStep{0.1, 0, 0, 0, false, false}, {0.1, 0.9, 0.2, 0.1, false, false}, {0.1, 0.9, 0, 0, true, false}}) {
    expect_steps(
        37,
        [&](Weights weights, auto state, int64_t step) {
          o.first = step == 1;
          sgd_update(weights, o.momentum != 0 ? state[0] : nullptr, o);
        },
        [&](Slot& slot, double g, int64_t step) {
          double& velocity = slot.state[0];
          g += o.weight_decay * slot.weight;
          velocity = step == 1 ? g : o.momentum * velocity + (1 - o.dampening) * g;
          slot.weight -= o.lr * (o.nesterov ? g + o.momentum * velocity : velocity);
        });
  }
}

TEST(Update, Rmsprop) {
  for (RmspropStep o : {RmspropStep{0.01, 0.99, 1e-8, 0, 0, false}, {0.01, 0.9, 0.01, 0.1, 0.9, true}}) {
    expect_steps(
        37, [&](Weights weights, auto state, int64_t) { rmsprop_update(weights, state[0], state[1], state[2], o); },
        [&](Slot& slot, double g, int64_t) {
          auto& [square, mean, velocity] = slot.state;
          g += o.weight_decay * slot.weight;
          square = o.alpha * square + (1 - o.alpha) * g * g;
          if (o.centered) mean += (1 - o.alpha) * (g - mean);
          velocity = o.momentum * velocity + g / (std::sqrt(square - mean * mean) + o.eps);
          slot.weight -= o.lr * velocity;
        });
  }
}

}  // namespace
}  // namespace topcell::kernels
