#include <cmath>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

Tensor log_shares(const Tensor& x) { return x - log(sum(exp(x), 1, true)); }

/// Logits, classes, and weights that are `float32` since they have no gradient.
Tensors classified(Draw& d, int64_t n, int64_t m) {
  return {d.reals({n, m + 2, 2}), d.integers({n, 2}, m + 2), d.reals({m + 2}, 1, 2, float32)};
}

/// Each target as probabilities, which are all 0 for class 1.
Tensor shares(In x, double smoothing = 0) {
  return tabulate(x[0].shape(), [&](const Ints& i) {
    const double target = at(x[1], {i[0], i[2]});
    const double own = target == static_cast<double>(i[1]) ? 1 - smoothing : 0;
    return target == 1 ? 0 : at(x[2], {i[1]}) * (own + smoothing / static_cast<double>(x[0].size(1)));
  });
}

Row class_row(const std::string& name, std::optional<double> smoothing) {
  return {name, classified,
          [=](In x) { return cross_entropy(x[0], x[1], {to(x[2], float64), 1, Reduction::mean, smoothing}); },
          [=](In x) { return -sum(log_shares(x[0]) * shares(x, smoothing.value_or(0))) / sum(shares(x)); }};
}

const bool added_losses = add_rows({
    {"softmax", matrices(1), [](In x) { return softmax(x[0], 1); }, [](In x) { return exp(log_shares(x[0])); }},
    {"log_softmax", matrices(1), [](In x) { return log_softmax(x[0], -1); }, [](In x) { return log_shares(x[0]); }},
    class_row("cross_entropy", {}),
    class_row("cross_entropy_smoothed", 0.25),
    {"cross_entropy_of_probabilities", matrices(2, 0, 1), [](In x) { return cross_entropy(x[0], x[1]); },
     [](In x) { return mean(-sum(log_shares(x[0]) * x[1], 1)); }},
    {"nll_loss", classified, [](In x) { return square(nll_loss(x[0], x[1], {to(x[2], float64), 1, Reduction::none})); },
     [](In x) { return square(sum(x[0] * shares(x), 1)); }},
    {"mse_loss", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m}), d.reals({m})}; },
     [](In x) { return mse_loss(x[0], x[1]); }, [](In x) { return mean(square(x[0] - x[1])); }},
    {"l1_loss", matrices(2), [](In x) { return l1_loss(x[0], x[1], {Reduction::sum}); },
     [](In x) { return sum(maximum(x[0], x[1]) - minimum(x[0], x[1])); }},
    {"huber_loss", matrices(2), [](In x) { return huber_loss(x[0], x[1], {Reduction::none, 0.5}); },
     [](In x) {
       const Tensor d = abs(x[0] - x[1]);
       return where(d < 0.5, d * d / 2, (d - 0.25) / 2);
     }},
    {"kl_div", matrices(2, 0.1, 1), [](In x) { return kl_div(x[0], x[1], {Reduction::batchmean}); },
     [](In x) { return sum(x[1] * log(x[1] / exp(x[0]))) / x[0].size(0); }},
    {"binary_cross_entropy_with_logits", matrices(4, 0, 1),
     [](In x) { return binary_cross_entropy_with_logits(x[0], x[1], {x[2], Reduction::none, x[3]}); },
     [](In x) { return -x[2] * (x[3] * x[1] * log(sigmoid(x[0])) + (1 - x[1]) * log(sigmoid(-x[0]))); }},
});

TEST(CrossEntropy, NoSmoothingAddsNothingForAnImpossibleClass) {
  const Tensor loss = cross_entropy(tensor({{0.0, -HUGE_VAL}}), tensor({0}), {.label_smoothing = 0});
  EXPECT_EQ(loss.item<double>(), 0);
}

TEST(CrossEntropy, RefusesAClassOutOfRange) {
  EXPECT_EQ(error_of([] { cross_entropy(zeros({1, 3}), tensor({3})); }),
            "cross_entropy(float32[1, 3], int64[1]): target 3 is out of range for 3 classes");
}

}  // namespace
}  // namespace topcell::testing
