// Ties, zeros, NaNs and refusals of the scatters, scans, statistics and likelihoods.

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

Tensor vector_of(const std::vector<double>& elements) { return tensor(elements); }

/// The gradient of the sum of `function(x)`.
Tensor slope_of_sum(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  Tape tape;
  tape.watch(x);
  return tape.gradient(sum(function(x)), x, {.differentiable = true})[x];
}

TEST(Corners, AProductOfZerosHasItsThirdDerivative) {
  const Tensor zeros3 = vector_of({0, 0, 0});
  const auto mixed = [&](const std::function<Tensor(const Tensor&)>& product) {
    const auto by_first = [&](const Tensor& x) { return slope_of_sum(x, product)(0); };
    return doubles(slope_of_sum(zeros3, [&](const Tensor& x) { return slope_of_sum(x, by_first)(1); }));
  };
  EXPECT_THAT(mixed([](const Tensor& x) { return cumprod(x, 0); }), ElementsAre(0, 0, 1));
  const Tensor index = tensor({0, 0, 0});
  EXPECT_THAT(
      mixed([&](const Tensor& x) { return scatter_reduce(vector_of({2}), 0, index, x, ScatterReduction::prod); }),
      ElementsAre(0, 0, 2));
}

TEST(Corners, AnInfiniteProductLeavesItsNeighboursAlone) {
  const auto products = [](const Tensor& x) {
    return scatter_reduce(vector_of({1, 1}), 0, tensor({0, 1, 0, 1}), x, ScatterReduction::prod);
  };
  EXPECT_THAT(doubles(slope_of_sum(vector_of({INFINITY, 2, 3, 4}), products)), ElementsAre(3, 4, INFINITY, 2));
}

TEST(Corners, OnlyWhatReachesAResultGetsItsGradient) {
  const Tensor index = tensor({0, 0, 0});
  const Tensor base = vector_of({5, 5});
  const Tensor sources = vector_of({5, 1, 5});
  EXPECT_THAT(doubles(slope_of_sum(sources, [&](const Tensor& x) { return scatter(base, 0, index, x); })),
              ElementsAre(0, 0, 1));
  const auto largest = [&](const Tensor& x) {
    return scatter_reduce(base, 0, index, x, ScatterReduction::amax, {.include_self = false});
  };
  EXPECT_THAT(doubles(slope_of_sum(sources, largest)), ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(doubles(slope_of_sum(ones({4, 2}), trace)), ElementsAre(1, 0, 0, 1, 0, 0, 0, 0));
  EXPECT_THAT(doubles(slope_of_sum(vector_of({2, 1, 2, 3}), [](const Tensor& x) { return median(x); })),
              ElementsAre(0.5, 0, 0.5, 0));
  EXPECT_THAT(doubles(slope_of_sum(ones({1, 2, 1, 2}), [](const Tensor& x) { return max_pool3d(x, {2, 1, 2}); })),
              ElementsAre(1, 0, 0, 0));
}

TEST(Corners, NansAndInfinitiesGoWhereTheyBelong) {
  const Tensor x = vector_of({1, 1, NAN, 3});
  EXPECT_THAT(doubles(cummax(x, 0).indices), ElementsAre(0, 1, 2, 2));
  EXPECT_EQ(median(x, 0).indices.item<int>(), 2);
  EXPECT_THAT(doubles(stack({median(x), quantile(x, 0), median(vector_of({}))})), ::testing::Each(IsNan()));
  EXPECT_THAT(doubles(searchsorted(vector_of({1, 1, 2}), x, {.right = true})), ElementsAre(2, 2, 3, 3));
  EXPECT_THAT(doubles(quantile(vector_of({1, INFINITY}), vector_of({0, 0.5, 1}))), ElementsAre(1, INFINITY, INFINITY));
  const auto last_total = [](const Tensor& logs) { return logcumsumexp(logs, 0)(-1); };
  EXPECT_THAT(doubles(slope_of_sum(vector_of({-INFINITY, -INFINITY, 1e30}), last_total)), ElementsAre(0, 0, 1));
  EXPECT_EQ(cdist(tensor({{3e30, 0.0}}), tensor({{0.0, 0.0}}), 20).item<float>(), 3e30F);
}

TEST(Corners, IntegersKeepTheirValues) {
  EXPECT_THAT(doubles(cumprod(tensor({200, 200}, {uint8}), 0)), ElementsAre(200, 40000));
  EXPECT_EQ(searchsorted(tensor({1, 200}, {uint8}), 300).item<int>(), 2);
  EXPECT_THAT(doubles(scatter_reduce(tensor({0}), 0, tensor({0}), tensor({-3}), ScatterReduction::mean)),
              ElementsAre(-2));
  // The means of these planes are -5/3 and 11/3.
  EXPECT_EQ(avg_pool3d(tensor({{{{-5, 0, 0}}, {{11, 0, 0}}}}), {2, 1, 3}).item<int>(), 1);
}

TEST(Corners, AWrongCertaintyHasABoundedLossAndASlope) {
  const auto loss = [](const Tensor& p) {
    return binary_cross_entropy(p, vector_of({1, 0, 0}), {.reduction = Reduction::none});
  };
  EXPECT_THAT(doubles(loss(vector_of({0, 1, 0}))), ElementsAre(100, 100, 0));
  EXPECT_TRUE(close_to(slope_of_sum(vector_of({0, 1, 0}), loss), vector_of({-1e12, 1e12, 0})));
}

TEST(Corners, CtcIgnoresUnusedFramesAndImpossibleTargets) {
  // The first sequence ends after one frame, and the second would need three.
  const Tensor log_probs = reshape(vector_of({-1, -2, -1, -2, NAN, NAN, -1, -2}), {2, 2, 2});
  const auto losses = [](const Tensor& x) {
    return ctc_loss(x, tensor({1, 1, 1}), {1, 2}, {1, 2}, {.reduction = Reduction::none, .zero_infinity = true});
  };
  EXPECT_THAT(doubles(losses(log_probs)), ElementsAre(2, 0));
  EXPECT_THAT(doubles(slope_of_sum(log_probs, losses)), ElementsAre(0, -1, 0, 0, 0, 0, 0, 0));
}

TEST(Corners, BadInputIsRefusedWithItsCause) {
  const Tensor x = vector_of({-1, 2});
  const Tensor volume = ones({1, 2, 2, 2, 2});
  const Tensor frames = zeros({2, 1, 3});
  const std::pair<std::function<void()>, const char*> refusals[] = {
      {[&] { binary_cross_entropy(x, x); }, "between 0 and 1"},
      {[&] { gaussian_nll_loss(x, x, x); }, "variance must not be negative"},
      {[&] { repeat_interleave(x, -1); }, "repeats must not be negative"},
      {[&] { bincount(tensor({-1})); }, "must not be negative"},
      {[&] { quantile(x, 1.5); }, "q must lie"},
      {[&] { median(zeros({2, 0}), 1); }, "at least one element"},
      {[&] { masked_scatter(x, x == x, x(Slice(1))); }, "an element for each true one"},
      {[&] { scatter(x, 0, tensor({2}), 1); }, "index 2 is out of range for size 2"},
      {[&] { scatter(x, 0, tensor({0, 0, 0}), x); }, "the source, of shape [2], must have shape [3]"},
      {[&] { cross(x, x); }, "size 3"},
      {[&] { unflatten(zeros({0, 4}), 1, {3}); }, "exactly 4 elements"},
      {[&] { pixel_shuffle(volume, 2); }, "square of the factor"},
      {[&] { pixel_unshuffle(volume, 3); }, "divisible by the factor"},
      {[&] { instance_norm(ones({2, 2, 1})); }, "more than one value"},
      {[&] { conv3d(volume, ones({1, 3, 1, 1, 1})); }, "channels"},
      {[&] { conv3d(volume, ones({1, 2, 3, 1, 1})); }, "at least 3"},
      {[&] { conv_transpose3d(volume, ones({2, 1, 1, 1, 1}), {}, {.padding = {1, 0, 0}}); }, "leaves nothing"},
      {[&] { grid_sample(volume, volume); }, "a last size of 2"},
      {[&] { ctc_loss(frames, tensor({1}), {3}, {1}); }, "input length"},
      {[&] { ctc_loss(frames, tensor({1}), {2}, {2}); }, "target lengths"},
      {[&] { ctc_loss(frames, tensor({3}), {2}, {1}); }, "one of the classes"},
  };
  for (const auto& [call, cause] : refusals) EXPECT_THAT(error_of(call), HasSubstr(cause));
}

TEST(Corners, AJittedFunctionStillChecksElements) {
  const auto loss = jit([](const Tensor& p) { return binary_cross_entropy(p, p); });
  for (int call = 0; call < 3; ++call) EXPECT_NEAR(loss(vector_of({0.5})).item<double>(), std::log(2), 1e-12);
  EXPECT_THAT(error_of([&] { loss(vector_of({1.5})); }), HasSubstr("between 0 and 1"));
}

}  // namespace
}  // namespace topcell::testing
