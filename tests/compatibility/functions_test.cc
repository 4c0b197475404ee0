// Elementwise functions and activations, beyond those of ops_test.cc.

#include "checks.h"

namespace {

TEST(KeptFunctions, Everyday) {
  const tc::Tensor x = tc::scalar(0.25);
  EXPECT_TRUE(holds(tc::stack({tc::exp2(-8 * x), tc::log10(400 * x), tc::hypot(12 * x, 4)}), {0.25, 2, 5}));
  EXPECT_TRUE(holds(tc::stack({tc::asinh(x), tc::acosh(1 / x), tc::atanh(x)}), {0.247466, 2.063437, 0.255413}));
  EXPECT_TRUE(holds(tc::stack({tc::logit(x), tc::logit(x, 0.5), tc::logaddexp(x, x)}), {-1.098612, 0, 0.943147}));
  EXPECT_TRUE(holds(tc::stack({tc::xlogy(2, x), tc::xlog1py(2, x)}), {-2.772589, 0.446287}));
  EXPECT_TRUE(holds(tc::stack({tc::trunc(x - 2), tc::frac(x - 2), tc::fmod(x - 4, 2)}), {-1, -0.75, -1.75}));
  EXPECT_TRUE(holds(tc::stack({tc::fmax(x, NAN), tc::fmin(x, 0), tc::copysign(x, -1)}), {0.25, 0, -0.25}));
  EXPECT_TRUE(holds(tc::lerp(x, 5 * x, 0.5), {0.75}));
  EXPECT_TRUE(holds(tc::nan_to_num(reals({0, 1, -1}) / 0, {.nan = 1, .posinf = 2, .neginf = 3}), {1, 2, 3}));
  EXPECT_TRUE(holds(tc::stack({tc::signbit(-x), tc::isclose(x, x + 0.01, {.atol = 0.1})}), {1, 1}));
  EXPECT_TRUE(holds(tc::bitwise_right_shift(tc::bitwise_left_shift(tc::scalar(3), 4), 1), {24}));
}

TEST(KeptFunctions, Special) {
  const tc::Tensor x = tc::scalar(0.5);
  EXPECT_TRUE(holds(tc::stack({tc::lgamma(x), tc::digamma(x), tc::polygamma(1, x)}), {0.572365, -1.963510, 4.934802}));
  EXPECT_TRUE(holds(tc::stack({tc::erfc(x), tc::erfcx(x), tc::erfinv(x)}), {0.479500, 0.615690, 0.476936}));
  EXPECT_TRUE(holds(tc::stack({tc::ndtr(x), tc::log_ndtr(x), tc::ndtri(x)}), {0.691462, -0.368946, 0}));
  EXPECT_TRUE(
      holds(tc::stack({tc::i0(x), tc::i0e(x), tc::i1(x), tc::i1e(x)}), {1.063483, 0.645035, 0.257894, 0.156421}));
  EXPECT_TRUE(holds(tc::sinc(x), {0.636620}));
}

TEST(KeptFunctions, ActivationsAndTheirLayers) {
  const tc::Tensor x = reals({-1, 7});
  const auto both_hold = [](const tc::Tensor& of_op, const tc::Tensor& of_layer, const std::vector<double>& expected) {
    return holds(of_op, expected) && holds(of_layer, expected);
  };
  EXPECT_TRUE(both_hold(tc::relu6(x), tc::nn::ReLU6()(x), {0, 6}));
  EXPECT_TRUE(both_hold(tc::hardtanh(x, -2, 2), tc::nn::Hardtanh(-2, 2)(x), {-1, 2}));
  EXPECT_TRUE(both_hold(tc::celu(x, 2), tc::nn::CELU(2)(x), {-0.786939, 7}));
  EXPECT_TRUE(both_hold(tc::elu(x, 2), tc::nn::ELU(2)(x), {-1.264241, 7}));
  EXPECT_TRUE(both_hold(tc::leaky_relu(x, 0.2), tc::nn::LeakyReLU(0.2)(x), {-0.2, 7}));
  EXPECT_TRUE(both_hold(tc::softmax(x, 0), tc::nn::Softmax(0)(x), {0.000335, 0.999665}));
  EXPECT_TRUE(both_hold(tc::log_softmax(x, 0), tc::nn::LogSoftmax(0)(x), {-8.000335, -0.000335}));
  EXPECT_TRUE(both_hold(tc::selu(x), tc::nn::SELU()(x), {-1.111331, 7.354907}));
  EXPECT_TRUE(both_hold(tc::logsigmoid(x), tc::nn::LogSigmoid()(x), {-1.313262, -0.000911}));
  EXPECT_TRUE(both_hold(tc::hardsigmoid(x), tc::nn::Hardsigmoid()(x), {1.0 / 3, 1}));
  EXPECT_TRUE(both_hold(tc::hardswish(x), tc::nn::Hardswish()(x), {-1.0 / 3, 7}));
  EXPECT_TRUE(both_hold(tc::mish(x), tc::nn::Mish()(x), {-0.303401, 6.999988}));
  EXPECT_TRUE(both_hold(tc::softsign(x), tc::nn::Softsign()(x), {-0.5, 0.875}));
  EXPECT_TRUE(both_hold(tc::glu(x), tc::nn::GLU(0)(x), {-0.999089}));
  const tc::nn::PReLU learnt(1, {.init = 0.5, .dtype = tc::float32});
  EXPECT_TRUE(both_hold(tc::prelu(x, learnt.weight), learnt(x), {-0.5, 7}));
}

}  // namespace
