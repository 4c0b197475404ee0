#include <numbers>

#include "checks.h"

namespace {

TEST(KeptFurtherOps, Scatters) {
  const tc::Tensor x = reals({1, 2, 3});
  const tc::Tensor twice = tc::tensor({0, 0});
  EXPECT_TRUE(holds(tc::scatter(x, 0, twice, 7), {7, 2, 3}));
  tc::Tensors firsts;
  for (const auto reduce : {tc::ScatterReduction::sum, tc::ScatterReduction::prod, tc::ScatterReduction::mean,
                            tc::ScatterReduction::amax, tc::ScatterReduction::amin}) {
    firsts.push_back(tc::scatter_reduce(x, 0, twice, reals({2, 4}), reduce, {.include_self = false})(0));
  }
  EXPECT_TRUE(holds(tc::stack(firsts), {6, 8, 3, 4, 2}));
  EXPECT_TRUE(holds(tc::index_copy(x, 0, twice, reals({5, 6})), {6, 2, 3}));
  EXPECT_TRUE(holds(tc::index_fill(x, 0, tc::tensor({-1}), 0), {1, 2, 0}));
  EXPECT_TRUE(holds(tc::masked_scatter(x, x > 1, x), {1, 1, 2}));
  EXPECT_TRUE(holds(tc::take_along_dim(x, twice), {1, 1}));
  EXPECT_TRUE(holds(tc::repeat_interleave(x, tc::tensor({2, 0, 1})), {1, 1, 3}));
}

TEST(KeptFurtherOps, ProductsAndRearrangements) {
  const tc::Tensor x = reals({1, 2});
  const tc::Tensor square = counting({2, 2});
  EXPECT_TRUE(holds(tc::stack({tc::dot(x, x), tc::trace(square), tc::tensordot(square, square)}), {5, 3, 14}));
  EXPECT_TRUE(holds(tc::tensordot(square, x, {0}, {0}), {4, 7}));
  EXPECT_TRUE(holds(tc::outer(x, x).flatten() + tc::kron(x, x), {2, 4, 4, 8}));
  EXPECT_TRUE(holds(tc::cross(reals({1, 0, 0}), reals({0, 1, 0})), {0, 0, 1}));
  EXPECT_TRUE(holds(tc::diag(tc::diag_embed(x, 1), 1), {1, 2}));
  EXPECT_TRUE(holds(tc::movedim(tc::unflatten(counting(4), 0, {2, -1}), 0, 1), {0, 2, 1, 3}));
  EXPECT_TRUE(holds(tc::pixel_shuffle(counting({4, 1, 2}), 2), {0, 2, 1, 3, 4, 6, 5, 7}));
  EXPECT_TRUE(holds(tc::pixel_unshuffle(counting({1, 2, 4}), 2), {0, 2, 1, 3, 4, 6, 5, 7}));
  EXPECT_TRUE(holds(tc::cdist(square, square, 1), {0, 4, 4, 0}));
  EXPECT_TRUE(holds(tc::normalize(x, {.p = 1, .dim = 0, .eps = 4}), {0.25, 0.5}));
  EXPECT_TRUE(holds(tc::cosine_similarity(x, reals({2, 1}), {.dim = 0, .eps = 0}), {0.8}));
}

tc::Tensor outer(tc::Input a, const tc::Tensor& b) { return *a + b; }

TEST(KeptFurtherOps, TheManualsOwnOuterIsStillCalled) { EXPECT_TRUE(holds(outer(reals({2}), reals({3})), {5})); }

TEST(KeptFurtherOps, ScansAndStatistics) {
  const tc::Tensor x = reals({3, 1, 4, 1});
  EXPECT_TRUE(holds(tc::cummax(x, 0).values + 10 * tc::cummin(x, 0).indices, {3, 13, 14, 34}));
  EXPECT_TRUE(holds(tc::cumprod(x, 0) + tc::exp(tc::logcumsumexp(tc::log(x), 0)), {6, 7, 20, 21}));
  EXPECT_TRUE(holds(tc::diff(x, 2), {5, -6}));
  EXPECT_TRUE(holds(tc::count_nonzero(x - 1) + tc::nansum(reals({NAN, 1})) + tc::nanmean(reals({NAN, 4})), {7}));
  EXPECT_TRUE(holds(tc::median(x) + tc::median(x, 0).indices, {4}));
  using Between = tc::QuantileInterpolation;
  tc::Tensors quantiles;
  for (const auto mode : {Between::linear, Between::lower, Between::higher, Between::midpoint, Between::nearest}) {
    quantiles.push_back(tc::quantile(x, 0.75, 0, {.keepdim = true, .interpolation = mode}));
  }
  EXPECT_TRUE(holds(tc::cat(quantiles), {3.25, 3, 4, 3.5, 3}));
  const tc::UniqueElements found = tc::unique(x, {.return_inverse = true, .return_counts = true});
  EXPECT_TRUE(holds(found.values, {1, 3, 4}));
  EXPECT_TRUE(holds(found.inverse, {1, 0, 2, 0}));
  EXPECT_TRUE(holds(found.counts + tc::bincount(found.inverse), {4, 2, 2}));
  EXPECT_TRUE(holds(tc::searchsorted(found.values, x, {.right = true}), {2, 1, 3, 1}));
}

TEST(KeptFurtherOps, Losses) {
  const tc::Tensor half = reals({0.5});
  const tc::Tensor one = reals({1});
  const tc::Reduction sum = tc::Reduction::sum;
  EXPECT_TRUE(holds(tc::binary_cross_entropy(half, one), {std::numbers::ln2}));
  EXPECT_TRUE(holds(tc::smooth_l1_loss(half, one, {.reduction = sum, .beta = 2}), {0.0625}));
  EXPECT_TRUE(holds(tc::gaussian_nll_loss(half, one, 0, {.full = false, .eps = 1, .reduction = sum}), {0.125}));
  EXPECT_TRUE(
      holds(tc::poisson_nll_loss(half, one, {.log_input = false, .full = true, .eps = 0.5, .reduction = sum}), {0.5}));
  EXPECT_TRUE(holds(
      tc::ctc_loss(tc::zeros({2, 2}), tc::tensor({0}), 2, 1, {.blank = 1, .reduction = sum, .zero_infinity = true}),
      {-std::log(3)}));
}

TEST(KeptFurtherOps, Windows) {
  const tc::Tensor line = counting({1, 4});
  const tc::Tensor volume = counting({1, 2, 2, 2});
  EXPECT_TRUE(holds(tc::cat({tc::max_pool1d(line, 2), tc::avg_pool1d(line, 2), tc::adaptive_avg_pool1d(line, 2)}),
                    {1, 3, 0.5, 2.5, 0.5, 2.5}));
  EXPECT_TRUE(holds(tc::cat({tc::max_pool3d(volume, 2), tc::avg_pool3d(volume, 2), tc::adaptive_avg_pool3d(volume, 1)}),
                    {7, 3.5, 3.5}));
  EXPECT_TRUE(holds(tc::adaptive_max_pool2d(volume, 1), {3, 7}));
  EXPECT_TRUE(holds(tc::conv3d(volume, tc::ones({1, 1, 2, 2, 1})), {12, 16}));
  EXPECT_TRUE(holds(tc::conv_transpose1d(line, tc::ones({1, 1, 2})), {0, 1, 3, 5, 3}));
  EXPECT_TRUE(holds(tc::conv_transpose3d(line.reshape({1, 4, 1, 1}), tc::ones({1, 1, 2, 1, 1})), {0, 1, 3, 5, 3}));
  EXPECT_TRUE(holds(tc::unfold(counting({1, 1, 4}), {1, 2}, {.dilation = 2, .padding = 0, .stride = 1}), {0, 1, 2, 3}));
  EXPECT_TRUE(
      holds(tc::instance_norm(counting({2, 1, 2}), {}, {}, {}, {}, {.use_input_stats = true, .momentum = 0, .eps = 0}),
            {-1, 1, -1, 1}));
}

TEST(KeptFurtherOps, Resampling) {
  const auto halved = [](const tc::Ints& shape, tc::Interpolation mode) {
    return tc::interpolate(counting(shape), {.size = 1, .mode = mode}).flatten();
  };
  EXPECT_TRUE(
      holds(tc::cat({halved({1, 1, 2}, tc::Interpolation::nearest_exact), halved({1, 1, 2}, tc::Interpolation::linear),
                     halved({1, 1, 2}, tc::Interpolation::area), halved({1, 1, 2, 2}, tc::Interpolation::bicubic),
                     halved({1, 1, 2, 2, 2}, tc::Interpolation::trilinear)}),
            {1, 0.5, 0.5, 1.5, 3.5}));
  tc::Tensors samples;
  for (const auto padding : {tc::GridPadding::zeros, tc::GridPadding::border, tc::GridPadding::reflection}) {
    samples.push_back(
        tc::grid_sample(counting({1, 1, 1, 3}), reals({2, 0}).reshape({1, 1, 1, 2}),
                        {.mode = tc::Interpolation::nearest, .padding_mode = padding, .align_corners = true}));
  }
  EXPECT_TRUE(holds(tc::cat(samples), {0, 2, 1}));
}

TEST(KeptFurtherLayers, CallTheirOps) {
  const tc::Tensor line = counting({1, 4});
  const tc::Tensor volume = counting({1, 2, 2, 2});
  const tc::nn::Conv3d conv(1, 2, 2);
  EXPECT_TRUE(tc::equal(conv(volume), tc::conv3d(volume, conv.weight, conv.bias)));
  const tc::nn::ConvTranspose1d up_line(1, 2, 2);
  EXPECT_TRUE(tc::equal(up_line(line), tc::conv_transpose1d(line, up_line.weight, up_line.bias)));
  const tc::nn::ConvTranspose3d up_volume(1, 2, {1, 2, 3});
  EXPECT_EQ(up_volume(volume).shape(), tc::Ints({2, 2, 3, 4}));
  EXPECT_TRUE(
      holds(tc::cat({tc::nn::MaxPool1d(4)(line), tc::nn::AvgPool1d(4)(line), tc::nn::AdaptiveAvgPool1d(1)(line)}),
            {3, 1.5, 1.5}));
  EXPECT_TRUE(
      holds(tc::cat({tc::nn::MaxPool3d(2)(volume), tc::nn::AvgPool3d(2)(volume), tc::nn::AdaptiveAvgPool3d(1)(volume)}),
            {7, 3.5, 3.5}));
  const tc::nn::Sequential net{
      tc::nn::Upsample({.scale_factor = 2}), tc::nn::PixelUnshuffle(2), tc::nn::PixelShuffle(2),
      tc::nn::AdaptiveMaxPool2d(1),          tc::nn::Unfold(1),         tc::nn::Unflatten(1, {1, 2})};
  EXPECT_TRUE(holds(net(volume), {3, 7}));
  const tc::Tensor doubled = tc::nn::Upsample({.scale_factor = 2})(reals({5}).reshape({1, 1, 1, 1}));
  EXPECT_TRUE(holds(tc::nn::PixelShuffle(2)(tc::nn::PixelUnshuffle(2)(doubled)), {5, 5, 5, 5}));
  EXPECT_THAT(tc::nn::Unflatten(0, {2, 1})(reals({1, 2})).shape(), ElementsAre(2, 1));
}

TEST(KeptFurtherLayers, InstanceNormKeepsItsStatistics) {
  tc::nn::InstanceNorm1d norm(
      1, {.eps = 0, .momentum = 1, .affine = true, .track_running_stats = true, .dtype = tc::float32});
  EXPECT_THAT(names_in(norm.state()),
              ElementsAre("weight", "bias", "running_mean", "running_var", "num_batches_tracked"));
  EXPECT_TRUE(holds(norm(reals({0, 2, 0, 6}).reshape({2, 1, 2})), {-1, 1, -1, 1}));
  EXPECT_TRUE(holds(tc::cat({norm.weight, norm.bias, norm.running_mean, norm.running_var}), {1, 0, 2, 10}));
  norm.train(false);
  EXPECT_TRUE(holds(norm(reals({2, 12}).reshape({1, 2})), {0, std::sqrt(10)}));
  EXPECT_TRUE(holds(tc::nn::InstanceNorm2d(1)(counting({1, 1, 2})), {-0.99998, 0.99998}));
  EXPECT_TRUE(holds(tc::nn::InstanceNorm3d(1)(counting({1, 1, 1, 2})), {-0.99998, 0.99998}));
  EXPECT_TRUE(holds(tc::nn::BatchNorm3d(1)(counting({2, 1, 1, 1, 1})), {-0.99998, 0.99998}));
}

}  // namespace
