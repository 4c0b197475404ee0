// What changes lasting state does all of its work or none, so that it can be called again.

#include <topcell/topcell.h>

#include "tests/faults/shortage.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

/// The second is strided.
Tensors drawn_weights(uint64_t seed) {
  Draw draw(seed);
  return {parameter(draw.reals({3})), parameter(transpose(draw.reals({40, 30}))), parameter(draw.reals({2}))};
}

Tensors tensors_of(const NamedTensors& state) {
  Tensors tensors;
  for (const NamedTensor& entry : state) tensors.push_back(entry.tensor);
  return tensors;
}

template <class Rule, class Options>
void update_short_of_memory(const Options& options) {
  fail_each_allocation(3, [&]() -> Steps {
    const Tensors weights = drawn_weights(1);
    const Gradients gradients(weights, drawn_weights(2));
    return [=, rule = std::make_shared<Rule>(Tensors{weights[0], weights[1]}, options)](int i) {
      Tensors results = join(weights, i == 2 ? tensors_of(rule->state()) : Tensors());
      i == 1 ? rule->add_group(weights[2], options) : rule->step(gradients);
      return results;
    };
  });
}

TEST(Shortage, InAnOptimizersStepOrNewGroup) {
  update_short_of_memory<optim::SGD>(SGDOptions{.momentum = 0.9});
  update_short_of_memory<optim::Adam>(AdamOptions{});
  update_short_of_memory<optim::AdamW>(AdamWOptions{});
  update_short_of_memory<optim::RMSprop>(RMSpropOptions{.momentum = 0.5, .centered = true});
}

TEST(Shortage, InAnAccumulatorAndInClipping) {
  fail_each_allocation(5, []() -> Steps {
    const Tensors weights = drawn_weights(1);
    const auto gradients = std::make_shared<Gradients>(weights, drawn_weights(2));
    return [=, sums = std::make_shared<optim::Accumulator>(weights)](int i) -> Tensors {
      if (i == 0) optim::clip_grad_norm(*gradients, 0.5);
      if (i == 1 || i == 2) sums->add(*gradients, i);
      if (i == 3) *gradients = sums->take();
      return i == 4 ? gradients->values() : Tensors();
    };
  });
}

TEST(Shortage, InAPolyakAverage) {
  fail_each_allocation(1, []() -> Steps {
    manual_seed(0);
    const auto average = std::make_shared<nn::Linear>(2, 3);
    return [=, source = std::make_shared<nn::Linear>(2, 3)](int) {
      Tensors results = average->parameters();
      nn::polyak_average(*average, *source, 0.5);
      return results;
    };
  });
}

TEST(Shortage, InALineSearchLeavesTheParametersAtAnAcceptedPoint) {
  fail_each_allocation(1, []() -> Steps {
    const Tensors weights{parameter(scalar(3.0)), parameter(scalar(3.0))};
    return [weights](int) {
      EXPECT_EQ(weights[0].item<float>(), weights[1].item<float>());
      optim::LBFGS(weights, {.max_iter = 1}).step([&] {
        Tape tape;
        const Tensor loss = sum(square(stack(weights)));
        return ValueAndGradients{loss, tape.gradient(loss, weights)};
      });
      return Tensors();
    };
  });
}

}  // namespace
}  // namespace topcell::testing
