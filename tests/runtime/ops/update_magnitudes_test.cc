// Gradients whose squares overflow, underflow or cancel in a plain formula for a clip or a step.

#include "tests/kernels/each_isa.h"
#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

TEST(Magnitudes, ClippingKeepsTheDirectionOfAnyFiniteGradient) {
  const std::pair<DType, double> units[] = {{float32, 1e25}, {float32, 8e37}, {float64, 1e200}, {float64, 4e307}};
  for (const auto& [dtype, unit] : units) {
    for (const double order : {1.0, 2.0, 3.0, HUGE_VAL}) {
      const Tensor direction = tensor({3.0, -4.0}, {dtype});
      Gradients gradients(parameter(direction), direction * unit);
      const double norm = vector_norm(direction, order).item<double>();
      EXPECT_TRUE(has_digits_of(scalar(optim::clip_grad_norm(gradients, 0.01, order), {float64}), {norm * unit}));
      EXPECT_TRUE(has_digits_of(gradients[0], {0.03 / norm, -0.04 / norm})) << unit << ' ' << order;
    }
  }
}

using GradientAt = std::function<Tensor(int step)>;

GradientAt steady(const Tensor& gradient) {
  return [=](int) { return clone(gradient); };
}

/// Where `steps` lead from zeros.
template <class Optimizer, class Options>
Tensor weights_after(int steps, const Options& options, const GradientAt& gradient_at) {
  Tensor weights = parameter(zeros_like(gradient_at(0)));
  Optimizer optimizer(weights, options);
  for (int step = 0; step < steps; ++step) optimizer.step(Gradients(weights, gradient_at(step)));
  return weights;
}

/// Without eps, scaling all of a weight's gradients changes none of its steps.
template <class Optimizer, class Options>
void expect_steps_ignore_scale(const Options& options) {
  // The squares leave the range and come back, and each lane of a packet does so at another step.
  const GradientAt plain = [](int step) { return exp(sin(arange(19, {float64}) + step / 6.0) * 9); };
  const std::vector<double> expected = doubles(weights_after<Optimizer>(80, options, plain));
  const std::pair<DType, double> scales[] = {{float32, 1e18},  {float32, -1e33}, {float32, 1e-21},
                                             {float64, 1e153}, {float64, 1e300}, {float64, -1e-200}};
  for (const auto& [dtype, scale] : scales) {
    const GradientAt scaled = [&, dtype = dtype, scale = scale](int step) { return to(plain(step) * scale, dtype); };
    const Tensor weights = weights_after<Optimizer>(80, options, scaled);
    EXPECT_TRUE(has_digits_of(scale > 0 ? weights : -weights, expected, dtype == float32 ? 1e-4 : 1e-9)) << scale;
  }
}

TEST(Magnitudes, AnAdaptiveStepIsTheSameForGradientsOfAnySize) {
  kernels::for_each_isa([] {
    expect_steps_ignore_scale<optim::Adam>(AdamOptions{.betas = {0.5, 0.6}, .eps = 0});
    expect_steps_ignore_scale<optim::AdamW>(AdamWOptions{.eps = 0});
    expect_steps_ignore_scale<optim::RMSprop>(RMSpropOptions{.alpha = 0.6, .eps = 0});
    expect_steps_ignore_scale<optim::RMSprop>(RMSpropOptions{.eps = 0, .momentum = 0.5, .centered = true});
  });
}

TEST(Magnitudes, AnInfiniteGradientStillShows) {
  const GradientAt infinite = steady(tensor({HUGE_VAL}));
  EXPECT_TRUE(isnan(weights_after<optim::Adam>(1, AdamOptions(), infinite)).item<bool>());
  EXPECT_TRUE(isnan(weights_after<optim::RMSprop>(1, RMSpropOptions{.centered = true}, infinite)).item<bool>());
}

TEST(Magnitudes, CenteredRmspropTakesExactStepsUnderASteadyGradient) {
  const RMSpropOptions options{.lr = 1, .alpha = 0.9, .eps = 0, .centered = true};
  kernels::for_each_isa([&] {
    for (const auto& [dtype, steps] : {std::pair{float32, 170}, std::pair{float64, 400}}) {
      // Under a steady gradient of 1 the variance after t steps is αᵗ (1 - αᵗ).
      double exact = 0;
      for (int t = 1; t <= steps; ++t) exact -= 1 / std::sqrt(std::pow(0.9, t) * (1 - std::pow(0.9, t)));
      const Tensor gradient = linspace(0.3, 7, 21, {dtype});
      const Tensor weights = weights_after<optim::RMSprop>(steps, options, steady(gradient));
      EXPECT_TRUE(has_digits_of(weights, std::vector(21, exact), dtype == float32 ? 1e-3 : 1e-8));
    }
  });
}

TEST(Magnitudes, CenteredRmspropSeesSmallNoiseOnALargeGradient) {
  const RMSpropOptions options{.alpha = 0.9, .centered = true};
  const GradientAt noisy = [](int step) { return 1000 + sin(arange(5) + step * 2) / 8; };
  const Tensor exact = weights_after<optim::RMSprop>(500, options, [&](int step) { return to(noisy(step), float64); });
  EXPECT_TRUE(has_digits_of(weights_after<optim::RMSprop>(500, options, noisy), doubles(exact), 1e-3));
}

TEST(Magnitudes, CenteredRmspropStaysFiniteWhenNoVarianceIsLeft) {
  for (const double alpha : {0.0, 0.1, 0.99}) {
    const RMSpropOptions options{.alpha = alpha, .centered = true};
    const Tensor gradient = linspace(-3, 3, 31);
    EXPECT_TRUE(all(isfinite(weights_after<optim::RMSprop>(5000, options, steady(gradient)))).item<bool>());
  }
}

}  // namespace
}  // namespace topcell::testing
