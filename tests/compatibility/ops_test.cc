#include <numbers>

#include "checks.h"

namespace {

using std::numbers::ln2;
using std::numbers::pi;

TEST(KeptOps, Arithmetic) {
  const tc::Tensor x = reals({1, -2});
  EXPECT_TRUE(holds(tc::neg(tc::div(tc::mul(tc::sub(tc::add(x, 3), 2), 3), 2)), {-3, 1.5}));
  EXPECT_TRUE(holds(-((x + 3 - 2) * 3 / 2), {-3, 1.5}));
  EXPECT_TRUE(holds(tc::floor_divide(x, 3) + 10 * tc::remainder(x, 3) + 100 * (x % 2), {110, 9}));
  tc::Tensor y = x;
  y += 4;
  y -= 1;
  y *= 6;
  y /= 2;
  y %= 5;
  EXPECT_TRUE(holds(y, {2, 3}));
  EXPECT_TRUE(holds(x, {1, -2}));
}

TEST(KeptOps, Comparisons) {
  const tc::Tensor x = reals({0, 1, 2});
  const std::vector<double> table{0, 1, 0, 1, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 1, 0, 1, 1};
  EXPECT_TRUE(
      holds(tc::cat({tc::eq(x, 1), tc::ne(x, 1), tc::lt(x, 1), tc::le(x, 1), tc::gt(x, 1), tc::ge(x, 1)}), table));
  EXPECT_TRUE(holds(tc::cat({x == 1, x != 1, x < 1, x <= 1, x > 1, x >= 1}), table));
  EXPECT_TRUE(holds(tc::where(x > 0, x, -1), {-1, 1, 2}));
  EXPECT_TRUE(holds(tc::masked_fill(x, x > 1, 7), {0, 1, 7}));
  EXPECT_TRUE(holds(tc::maximum(x, 1) + 10 * tc::minimum(x, 1), {1, 11, 12}));
  EXPECT_TRUE(holds(tc::cat({tc::clamp(x, 0.5, 1.5), tc::clamp(x, {}, 1)}), {0.5, 1, 1.5, 0, 1, 1}));
  EXPECT_FALSE(tc::equal(x, x + 0.01));
  EXPECT_TRUE(tc::allclose(x / x, x / x + 0.01, {.rtol = 0, .atol = 0.02, .equal_nan = true}));
}

TEST(KeptOps, Logic) {
  const tc::Tensor x = reals({1, INFINITY, NAN});
  EXPECT_TRUE(holds(tc::stack({tc::isfinite(x), tc::isinf(x), tc::isnan(x)}), {1, 0, 0, 0, 1, 0, 0, 0, 1}));
  tc::Tensor six = tc::scalar(6);
  EXPECT_TRUE(
      holds(tc::stack({tc::bitwise_and(six, 3), tc::bitwise_or(six, 3), tc::bitwise_xor(six, 3), tc::bitwise_not(six)}),
            {2, 7, 5, -7}));
  EXPECT_TRUE(holds(tc::stack({six & 3, six | 3, six ^ 3, ~six}), {2, 7, 5, -7}));
  EXPECT_TRUE(
      holds(tc::stack({tc::logical_and(six, 0), tc::logical_or(six, 0), tc::logical_xor(six, 1), tc::logical_not(six)}),
            {0, 1, 0, 0}));
  six &= 3;
  six |= 8;
  six ^= 3;
  EXPECT_TRUE(holds(six, {9}));
}

TEST(KeptOps, Functions) {
  const double v = 0.25;
  const tc::Tensor x = tc::scalar(v);
  EXPECT_TRUE(holds(tc::stack({tc::abs(-x), tc::sign(-x), tc::square(x), tc::reciprocal(x)}), {v, -1, v * v, 4}));
  EXPECT_TRUE(holds(tc::stack({tc::sqrt(x), tc::rsqrt(x), tc::pow(x, -1.5), tc::log2(x)}), {0.5, 2, 8, -2}));
  EXPECT_TRUE(holds(tc::stack({tc::exp(x), tc::expm1(x), tc::erf(x)}), {std::exp(v), std::expm1(v), std::erf(v)}));
  EXPECT_TRUE(holds(tc::stack({tc::log(x), tc::log1p(x), tc::atan2(x, -x)}), {-2 * ln2, std::log1p(v), 0.75 * pi}));
  EXPECT_TRUE(holds(tc::stack({tc::sin(x), tc::cos(x), tc::tan(x)}), {std::sin(v), std::cos(v), std::tan(v)}));
  EXPECT_TRUE(holds(tc::stack({tc::asin(x), tc::acos(x), tc::atan(x)}), {std::asin(v), std::acos(v), std::atan(v)}));
  EXPECT_TRUE(holds(tc::stack({tc::sinh(x), tc::cosh(x), tc::tanh(x)}), {std::sinh(v), std::cosh(v), std::tanh(v)}));
  EXPECT_TRUE(holds(tc::stack({tc::floor(-x), tc::ceil(x), tc::round(10 * x), tc::round(x, 1)}), {-1, 1, 2, 0.2}));
}

TEST(KeptOps, Activations) {
  const tc::Tensor x = reals({-1, 2});
  EXPECT_TRUE(holds(tc::relu(x), {0, 2}));
  EXPECT_TRUE(holds(tc::leaky_relu(x) + tc::leaky_relu(x, 0.5), {-0.51, 4}));
  EXPECT_TRUE(holds(tc::elu(x, 2), {2 * std::expm1(-1), 2}));
  EXPECT_TRUE(holds(tc::sigmoid(x), {0.268941, 0.880797}));
  EXPECT_TRUE(holds(tc::silu(x), {-0.268941, 1.761594}));
  EXPECT_TRUE(holds(tc::gelu(x, {.approximate = tc::Approximation::none}), {-0.158655, 1.954500}));
  EXPECT_TRUE(holds(tc::gelu(x, {.approximate = tc::Approximation::tanh}), {-0.158808, 1.954598}));
  EXPECT_TRUE(holds(tc::softplus(x, {.beta = 2, .threshold = 3}), {std::log1p(std::exp(-2)) / 2, 2}));
  EXPECT_TRUE(holds(tc::softmax(tc::log(reals({1, 3})), 0), {0.25, 0.75}));
  EXPECT_TRUE(holds(tc::log_softmax(reals({5, 5}), -1), {-ln2, -ln2}));
}

TEST(KeptOps, Reductions) {
  const tc::Tensor x = counting({2, 3});
  EXPECT_TRUE(holds(tc::sum(x, 1), {3, 12}));
  EXPECT_THAT(tc::mean(x, {0, 1}, true).shape(), ElementsAre(1, 1));
  EXPECT_TRUE(holds(tc::sum_to_size(x, {1, 3}), {3, 5, 7}));
  EXPECT_TRUE(holds(tc::cat({tc::all(x, 1), tc::any(x, 1)}), {0, 1, 1, 1}));
  EXPECT_TRUE(holds(tc::cat({tc::amax(x, 1), tc::amin(x, 1), tc::prod(x, 1)}), {2, 5, 0, 3, 0, 60}));
  EXPECT_TRUE(holds(tc::cumsum(x, 1), {0, 1, 3, 3, 7, 12}));
  EXPECT_TRUE(holds(tc::logsumexp(reals({1, 1})), {1 + ln2}));
  EXPECT_TRUE(holds(tc::var(x, 1, {.correction = 0, .keepdim = true}), {2 / 3.0, 2 / 3.0}));
  EXPECT_TRUE(holds(tc::stddev(x, 1), {1, 1}));
  EXPECT_TRUE(holds(tc::vector_norm(reals({3, -4})) + 10 * tc::vector_norm(reals({3, -4}), 1, 0), {75}));
}

TEST(KeptOps, Order) {
  const tc::Tensor x = reals({2, 7, 1});
  EXPECT_TRUE(holds(tc::stack({tc::argmax(x), tc::argmin(x, 0)}), {1, 2}));
  EXPECT_TRUE(holds(tc::stack({tc::max(x), tc::min(x), tc::max(x, 0).values}), {7, 1, 7}));
  EXPECT_TRUE(holds(tc::min(x, 0, true).indices, {2}));
  const auto [values, indices] = tc::sort(x, 0, {.descending = true});
  EXPECT_TRUE(holds(values + 10 * indices, {17, 2, 21}));
  EXPECT_TRUE(holds(tc::argsort(x), {2, 0, 1}));
  EXPECT_TRUE(holds(tc::topk(x, 2, -1, {.largest = false}).values, {1, 2}));
}

TEST(KeptOps, Views) {
  const tc::Tensor x = counting({2, 3});
  EXPECT_TRUE(holds(tc::shape_of(x) * tc::size_of(x, 0), {4, 6}));
  EXPECT_THAT(tc::squeeze(tc::reshape(x, {1, 3, -1})).shape(), ElementsAre(3, 2));
  EXPECT_THAT(tc::squeeze(tc::expand(tc::unsqueeze(x, 0), {1, 4, -1, -1}), 0).shape(), ElementsAre(4, 2, 3));
  EXPECT_TRUE(holds(tc::flatten(tc::permute(x, {1, 0})), {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(tc::contiguous(tc::transpose(x)).is_contiguous());
  EXPECT_EQ(tc::detach(x).data<float>(), x.data<float>());
  EXPECT_NE(tc::clone(x).data<float>(), x.data<float>());
  EXPECT_TRUE(holds(tc::to(x(0) / 2, tc::int32), {0, 0, 1}));
}

TEST(KeptOps, Pieces) {
  const tc::Tensor x = counting(5);
  EXPECT_TRUE(holds(tc::cat({tc::slice(x, 0, 1, 5, 2), tc::narrow(x, 0, 2, 1)}), {1, 3, 2}));
  EXPECT_TRUE(holds(tc::select(x, 0, -1), {4}));
  EXPECT_TRUE(holds(tc::slice_scatter(x, reals({8, 9}), 0, 3), {0, 1, 2, 8, 9}));
  EXPECT_TRUE(holds(tc::cat({tc::split(x, {4, 1})[1], tc::split(x, 2)[1], tc::chunk(x, 2)[1]}), {4, 2, 3, 3, 4}));
  EXPECT_TRUE(holds(tc::stack(tc::unbind(counting({2, 2})), 1), {0, 2, 1, 3}));
}

TEST(KeptOps, Rearrangements) {
  const tc::Tensor x = counting({2, 2}) + 1;
  EXPECT_TRUE(holds(tc::flip(x, 1), {2, 1, 4, 3}));
  EXPECT_TRUE(holds(tc::roll(x, 1), {4, 1, 2, 3}));
  EXPECT_TRUE(holds(tc::tile(tc::diagonal(x), 2), {1, 4, 1, 4}));
  EXPECT_TRUE(holds(tc::tril(x) + 10 * tc::triu(x, 1), {1, 20, 3, 4}));
}

TEST(KeptOps, Gathers) {
  const tc::Tensor x = reals({5, 0, 7});
  const tc::Tensor places = tc::tensor({2, 2});
  EXPECT_TRUE(holds(tc::gather(x, 0, places) + tc::index_select(x, 0, places), {14, 14}));
  EXPECT_TRUE(holds(tc::scatter_add(x, 0, places, reals({1, 2})), {5, 0, 10}));
  EXPECT_TRUE(holds(tc::index_add(x, 0, places, reals({1, 2})), {5, 0, 10}));
  EXPECT_TRUE(holds(tc::embedding(places, counting({3, 1})) + tc::embedding(places, counting({3, 1}), 0), {4, 4}));
  EXPECT_TRUE(holds(tc::one_hot(places), {0, 0, 1, 0, 0, 1}));
  EXPECT_TRUE(holds(tc::masked_select(x, x > 0), {5, 7}));
  EXPECT_TRUE(holds(tc::nonzero(x), {0, 2}));
}

TEST(KeptOps, Products) {
  const tc::Tensor x = counting({2, 2});
  EXPECT_TRUE(holds(tc::matmul(x, x), {2, 3, 6, 11}));
  EXPECT_TRUE(holds(tc::linear(x, x, reals({10, 20})), {11, 23, 13, 33}));
  EXPECT_TRUE(holds(tc::einsum("ij,jk->ki", {x, x}), {2, 6, 3, 11}));

  const tc::Tensor flat = tc::zeros({2, 2});
  EXPECT_TRUE(holds(tc::scaled_dot_product_attention(flat, flat, x, {.is_causal = true}), {0, 1, 1, 2}));
  const tc::AttentionOptions options{
      .attn_mask = tc::tensor({false, true}), .dropout_p = 0, .scale = 1, .generator = tc::Generator()};
  EXPECT_TRUE(holds(tc::scaled_dot_product_attention(flat, flat, x, options), {2, 3, 2, 3}));
}

TEST(KeptOps, Windows) {
  const tc::Tensor image = counting({1, 3, 3});
  const tc::Tensor kernel = tc::ones({1, 1, 2, 2});
  EXPECT_TRUE(holds(tc::conv1d(counting({1, 3}), tc::ones({1, 1, 3}), {}, {.same_padding = true}), {1, 3, 3}));
  EXPECT_TRUE(holds(tc::conv2d(image, kernel, reals({1}), {.stride = 2, .padding = 1, .dilation = 1, .groups = 1}),
                    {1, 4, 10, 25}));
  const tc::ConvTransposeOptions options{
      .stride = 2, .padding = 0, .output_padding = {0, 1}, .groups = 1, .dilation = 1};
  EXPECT_TRUE(holds(tc::conv_transpose2d(tc::ones({1, 1, 1}), kernel, {}, options), {1, 1, 0, 1, 1, 0}));
  EXPECT_TRUE(
      holds(tc::max_pool2d(image, 2, {.stride = 2, .padding = 0, .dilation = 1, .ceil_mode = true}), {4, 5, 7, 8}));
  EXPECT_TRUE(
      holds(tc::avg_pool2d(image, 2, {.stride = 2, .padding = 1, .ceil_mode = false, .count_include_pad = false}),
            {0, 1.5, 4.5, 6}));
  EXPECT_TRUE(holds(tc::adaptive_avg_pool2d(image, {1, 3}), {3, 4, 5}));
}

TEST(KeptOps, Resizing) {
  const tc::Tensor x = counting({1, 3});
  EXPECT_TRUE(holds(tc::pad(x, {1, -1}, {.mode = tc::PadMode::constant, .value = 9}), {9, 0, 1}));
  EXPECT_TRUE(holds(tc::pad(x, {1, 0}, {.mode = tc::PadMode::reflect}), {1, 0, 1, 2}));
  EXPECT_TRUE(holds(tc::pad(x, {1, 0}, {.mode = tc::PadMode::replicate}), {0, 0, 1, 2}));
  EXPECT_TRUE(holds(tc::pad(x, {1, 0}, {.mode = tc::PadMode::circular}), {2, 0, 1, 2}));
  const tc::Tensor image = counting({1, 1, 1, 2});
  EXPECT_TRUE(
      holds(tc::interpolate(image, {.scale_factor = tc::ScaleFactors{1, 2}, .mode = tc::Interpolation::nearest}),
            {0, 0, 1, 1}));
  EXPECT_TRUE(
      holds(tc::interpolate(image, {.size = {1, 3}, .mode = tc::Interpolation::bilinear, .align_corners = true}),
            {0, 0.5, 1}));
}

TEST(KeptOps, Norms) {
  const tc::Tensor x = tc::tensor({{1.0, 7.0}});
  EXPECT_TRUE(holds(tc::layer_norm(x, 2, reals({2, 2}), reals({1, 1}), {.eps = 7}), {-0.5, 2.5}));
  EXPECT_TRUE(holds(tc::rms_norm(x, 2, {}, {.eps = 0}), {0.2, 1.4}));
  EXPECT_TRUE(holds(tc::group_norm(x, 1), {-1, 1}));
  const tc::Tensor mean = tc::buffer(tc::zeros(1));
  const tc::Tensor variance = tc::buffer(tc::zeros(1));
  EXPECT_TRUE(
      holds(tc::batch_norm(x.transpose(), mean, variance, {}, {}, {.training = true, .momentum = 0.5, .eps = 7}),
            {-0.75, 0.75}));
  EXPECT_TRUE(holds(tc::cat({mean, variance}), {2, 9}));
}

TEST(KeptOps, Losses) {
  using enum tc::Reduction;
  const tc::Tensor x = reals({1, -3});
  const tc::Tensor zeros = tc::zeros(2);
  EXPECT_TRUE(holds(tc::mse_loss(x, zeros) + tc::l1_loss(x, zeros, {.reduction = sum}), {9}));
  EXPECT_TRUE(holds(tc::huber_loss(x, zeros, {.reduction = none, .delta = 2}), {0.5, 4}));
  EXPECT_TRUE(holds(tc::kl_div(x.unsqueeze(0), zeros.unsqueeze(0), {.reduction = batchmean, .log_target = true}), {2}));
  EXPECT_TRUE(holds(tc::binary_cross_entropy_with_logits(
                        zeros, reals({1, 0}), {.weight = reals({1, 2}), .reduction = none, .pos_weight = reals({3})}),
                    {3 * ln2, 2 * ln2}));

  const tc::Tensor classes = tc::tensor({1, 7});
  EXPECT_TRUE(holds(
      tc::nll_loss(-counting({2, 2}), classes, {.weight = reals({1, 3}), .ignore_index = 7, .reduction = sum}), {3}));
  const tc::CrossEntropyOptions options{
      .weight = reals({2, 2}), .ignore_index = 7, .reduction = mean, .label_smoothing = 0.1};
  EXPECT_TRUE(holds(tc::cross_entropy(tc::zeros({2, 2}), classes, options), {ln2}));
}

}  // namespace
