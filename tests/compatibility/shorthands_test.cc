#include "checks.h"

namespace {

/// Each pair is what a shorthand gives, and what it stands for.
void expect_alike(std::initializer_list<std::pair<tc::Tensor, tc::Tensor>> pairs) {
  int position = 0;
  for (const auto& [given, meant] : pairs) {
    EXPECT_TRUE(given.dtype() == meant.dtype() && tc::equal(given, meant)) << "pair " << position << " gives " << given;
    ++position;
  }
}

// clang-format off
TEST(KeptShorthands, MethodsOfEachElement) {
  const tc::Tensor x = reals({0.25, 1.5, 2.75}), y = reals({2, 1.5, -1.25}), odd = reals({1, INFINITY, NAN});
  expect_alike({
      {y.abs(), tc::abs(y)},      {y.neg(), -y},               {y.sign(), tc::sign(y)},   {y.square(), tc::square(y)},
      {x.sqrt(), tc::sqrt(x)},    {x.rsqrt(), tc::rsqrt(x)},   {x.exp(), tc::exp(x)},     {x.expm1(), tc::expm1(x)},
      {x.log(), tc::log(x)},      {x.log1p(), tc::log1p(x)},   {x.log2(), tc::log2(x)},   {x.log10(), tc::log10(x)},
      {x.sin(), tc::sin(x)},      {x.cos(), tc::cos(x)},       {x.tan(), tc::tan(x)},     {x.tanh(), tc::tanh(x)},
      {x.floor(), tc::floor(x)},  {x.ceil(), tc::ceil(x)},     {x.round(), tc::round(x)}, {x.erf(), tc::erf(x)},
      {y.relu(), tc::relu(y)},    {x.sigmoid(), tc::sigmoid(x)},  {x.reciprocal(), tc::reciprocal(x)},
      {odd.isnan(), tc::isnan(odd)},  {odd.isinf(), tc::isinf(odd)},  {odd.isfinite(), tc::isfinite(odd)},
      {x.add(y), x + y},  {x.sub(2), x - 2},  {x.mul(y), x * y},  {x.div(y), x / y},  {x.pow(y), tc::pow(x, y)},
      {x.eq(y), x == y},  {x.ne(y), x != y},  {x.lt(y), x < y},   {x.le(y), x <= y},  {x.gt(y), x > y},
      {x.ge(y), x >= y},  {x.maximum(y), tc::maximum(x, y)},      {x.minimum(y), tc::minimum(x, y)},
      {x.clamp(1), tc::clamp(x, 1)},  {x.clamp(1, 2), tc::clamp(x, 1, 2)},  {x.clamp({}, 2), tc::clamp(x, {}, 2)},
      {x.masked_fill(y < 0, 7), tc::masked_fill(x, y < 0, 7)},  {(x < y).logical_not(), x >= y},
  });
}

TEST(KeptShorthands, MethodsThatReduceAndSort) {
  const tc::Tensor x = tc::tensor({{3.0, 0.0, 2.0}, {1.0, 5.0, 4.0}});
  expect_alike({
      {x.matmul(x.transpose()), tc::matmul(x, tc::transpose(x))},  {x[0].dot(x[1]), tc::dot(x(0), x(1))},
      {x.prod(1, true), tc::prod(x, 1, true)},  {x.logsumexp(1, true), tc::logsumexp(x, 1, true)},
      {x.amax(1, true), tc::amax(x, 1, true)},  {x.amin(1, true), tc::amin(x, 1, true)},
      {x.all(1, true), tc::all(x, 1, true)},    {x.any(1, true), tc::any(x, 1, true)},
      {x.var(1), tc::var(x, 1)},        {x.var(1, {.correction = 0}), tc::var(x, 1, {.correction = 0})},
      {x.stddev(1), tc::stddev(x, 1)},  {x.stddev(1, {.correction = 0}), tc::stddev(x, 1, {.correction = 0})},
      {x.softmax(1), tc::softmax(x, 1)},  {x.log_softmax(1), tc::log_softmax(x, 1)},  {x.cumsum(1), tc::cumsum(x, 1)},
      {x.max(), tc::max(x)},  {x.max(1, true).values, x.amax(1, true)},  {x.argmax(1, true), tc::argmax(x, 1, true)},
      {x.min(), tc::min(x)},  {x.min(1, true).values, x.amin(1, true)},  {x.argmin(1, true), tc::argmin(x, 1, true)},
      {x.sort().values, tc::sort(x).values},  {x.sort(0, {.descending = true}).values, x.sort(0).values.flip(0)},
      {x.argsort(), tc::argsort(x)},          {x.argsort(0, {.descending = true}), x.argsort(0).flip(0)},
      {x.topk(2).values, tc::topk(x, 2).values},  {x.topk(1, 0, {.largest = false}).values, x.amin(0, true)},
  });
}

TEST(KeptShorthands, MethodsThatRearrange) {
  const tc::Tensor x = counting({2, 4}), rows = tc::tensor({1, 0}), columns = tc::tensor({{3}, {0}});
  expect_alike({
      {x.expand({3, 2, 4}), tc::expand(x, {3, 2, 4})},  {x.unflatten(1, {2, 2}), tc::unflatten(x, 1, {2, 2})},
      {x.narrow(1, 1, 2), tc::narrow(x, 1, 1, 2)},      {x.select(1, 2), tc::select(x, 1, 2)},
      {x.split(3, 1)[1], tc::split(x, 3, 1)[1]},        {x.split({1, 3}, 1)[1], tc::split(x, {1, 3}, 1)[1]},
      {x.chunk(2, 1)[1], tc::chunk(x, 2, 1)[1]},        {x.unbind(1)[3], tc::unbind(x, 1)[3]},
      {x.gather(1, columns), tc::gather(x, 1, columns)},  {x.index_select(1, rows), tc::index_select(x, 1, rows)},
      {x.flip(1), tc::flip(x, 1)},  {x.tile({2, 1}), tc::tile(x, {2, 1})},
      {x.tril(1), tc::tril(x, 1)},  {x.triu(1), tc::triu(x, 1)},
  });
  EXPECT_TRUE(x.transpose().contiguous().is_contiguous());
  EXPECT_NE(x.clone().data<float>(), x.data<float>());
}
// clang-format on

template <class T>
concept AssignsToASubscript = requires(T x) { x[0] = x; } || requires(T x) { x[0] += 1; };
static_assert(!AssignsToASubscript<tc::Tensor>);

TEST(KeptShorthands, SubscriptsAndMasks) {
  const tc::Tensor x = counting({3, 2});
  EXPECT_TRUE(holds(x[1], {2, 3}));
  EXPECT_TRUE(holds(x[-1][0], {4}));
  EXPECT_TRUE(holds(x[tc::Slice(1)], {2, 3, 4, 5}));
  EXPECT_TRUE(holds(x[!(x > 1)], {0, 1}));
  EXPECT_TRUE(holds(x[x > 1 && x < 4], {2, 3}));
  EXPECT_TRUE(holds(x[x < 1 || x > 4], {0, 5}));
}

TEST(KeptShorthands, CountedPieces) {
  const tc::Tensor x = counting({2, 4});
  const auto [left, right] = tc::chunk<2>(x, 1);
  const auto [top, bottom] = tc::unbind<2>(x);
  EXPECT_TRUE(holds(left, {0, 1, 4, 5}) && holds(right, {2, 3, 6, 7}));
  EXPECT_TRUE(holds(top, {0, 1, 2, 3}) && holds(bottom, {4, 5, 6, 7}));
  EXPECT_TRUE(holds(x.chunk<4>(1)[3], {3, 7}));
  EXPECT_TRUE(holds(tc::split<2>(x, 3, 1)[1], {3, 7}));
  EXPECT_TRUE(holds(tc::split<2>(x, {1, 3}, 1)[0], {0, 4}));
  EXPECT_THAT(refusal([&] { tc::chunk<3>(x, 1); }), HasSubstr("3 and 2"));
}

TEST(KeptShorthands, OperandsOfEinsumOneByOne) {
  const tc::Tensor a = counting({2, 2});
  expect_alike({{tc::einsum("ij,jk", a, a), a.matmul(a)},
                {tc::einsum(std::string("ij,jk,kl"), a, a, a), a.matmul(a).matmul(a)},
                {tc::einsum("ii", a), tc::trace(a)}});
}

TEST(KeptShorthands, ADTypeInPlaceOfTheOptions) {
  const tc::Tensor x = tc::ones({2});
  const std::vector elements{1, 2};
  const tc::DType wide = tc::float64;
  const tc::Tensors made{tc::scalar(1, wide),          tc::full({2}, 1, wide),
                         tc::zeros({2, 3}, wide),      tc::ones(2, wide),
                         tc::full_like(x, 1, wide),    tc::zeros_like(x, wide),
                         tc::ones_like(x, wide),       tc::arange(2, wide),
                         tc::arange(1, 2, wide),       tc::arange(0, 4, 2, wide),
                         tc::linspace(0, 1, 2, wide),  tc::eye(2, wide),
                         tc::eye(2, 3, wide),          tc::tensor({1, 2}, wide),
                         tc::tensor(elements, wide),   tc::tensor(elements, {2, 1}, wide),
                         tc::rand({2}, wide),          tc::randn({2}, wide),
                         tc::randint(0, 2, {2}, wide), tc::rand_like(x, wide),
                         tc::randn_like(x, wide),      tc::randint_like(x, 0, 2, wide),
                         tc::randperm(2, wide),        tc::bernoulli(x, wide),
                         tc::fft::fftfreq(2, 1, wide), tc::fft::rfftfreq(2, 1, wide)};
  for (size_t i = 0; i < made.size(); ++i) EXPECT_EQ(made[i].dtype(), wide) << i;
  EXPECT_EQ(tc::zeros({2}, {}).dtype(), tc::float32);
}

TEST(KeptShorthands, TheDefaultDType) {
  tc::set_default_dtype(tc::float64);
  EXPECT_EQ(tc::nn::Linear(1, 1).weight.dtype(), tc::float64);
  {
    const tc::DefaultDType singles(tc::float32);
    EXPECT_EQ(tc::default_dtype(), tc::float32);
  }
  tc::set_default_dtype(tc::float32);
}

TEST(KeptShorthands, OneSizeInBraces) {
  EXPECT_EQ(tc::nn::LayerNorm({8}).weight.shape(), tc::Ints{8});
  EXPECT_EQ(tc::nn::LayerNorm({4, 8}).weight.shape(), tc::Ints({4, 8}));
  EXPECT_EQ(tc::nn::RMSNorm({8}, {.dtype = tc::float64}).weight.shape(), tc::Ints{8});
  EXPECT_TRUE(holds(tc::nn::MaxPool1d({2})(counting({1, 4})), {1, 3}));
  EXPECT_TRUE(holds(tc::nn::AdaptiveAvgPool2d({1})(counting({1, 2, 2})), {1.5}));
}

TEST(KeptShorthands, ActivationsWithDefaultsInASequential) {
  const tc::Tensor x = tc::tensor({{-2.0, 0.5, 3.0, -1.0}});
  const auto by_step = [&](auto activation) { return tc::nn::Sequential(activation)(x); };
  expect_alike({{by_step(tc::softplus), tc::softplus(x)},
                {by_step(tc::elu), tc::elu(x)},
                {by_step(tc::celu), tc::celu(x)},
                {by_step(tc::gelu), tc::gelu(x)},
                {by_step(tc::glu), tc::glu(x)},
                {by_step(tc::normalize), tc::normalize(x)},
                {by_step(tc::hardtanh), tc::hardtanh(x)},
                {by_step(tc::leaky_relu), tc::leaky_relu(x)}});
  EXPECT_THAT(refusal([&] { by_step(tc::dropout); }), HasSubstr("pass its layer"));
}

TEST(KeptShorthands, JittedFunctionsOfNumbersThatGivePairs) {
  const auto moved = tc::jit([](const tc::Tensor& x, const tc::Tensor& by) { return std::pair(x - by, x + by); });
  const auto [down, up] = moved(reals({1, 2}), 0.5);
  expect_alike({{down, reals({0.5, 1.5})}, {up, reals({1.5, 2.5})}});
}

}  // namespace
