#include <gmock/gmock.h>

#include <complex>
#include <numbers>
#include <thread>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The transform of each row, by its definition.
Tensor summed_transform(const Tensor& z) {
  const int64_t n = z.size(-1);
  const Tensor turns = remainder(unsqueeze(arange(n), 1) * arange(n), n).to(float64) / n;
  return matmul(z, exp(turns * std::complex(0.0, -2 * std::numbers::pi)));
}

::testing::AssertionResult has_spectrum(const Tensor& actual, const Tensor& expected, double tolerance) {
  return close_to(view_as_real(actual), view_as_real(expected), tolerance);
}

TEST(Fourier, EachKindOfLengthAgreesWithTheDefinition) {
  Draw draw;
  // Each radix, products of them, primes, and even lengths whose halves are prime.
  for (const int64_t n : {1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 22, 25, 26, 35, 49, 60, 64, 97, 121, 146, 210}) {
    const Tensor z = view_as_complex(draw.reals({3, n, 2}));
    const Tensor spectrum = summed_transform(z);
    const Tensor one_side = narrow(summed_transform(to(real(z), complex128)), 1, 0, n / 2 + 1);
    for (const auto& [dtype, tolerance] : {std::pair(complex128, 1e-12), std::pair(complex64, 2e-5)}) {
      SCOPED_TRACE(std::to_string(n) + " points of " + std::string(name_of(dtype)));
      EXPECT_TRUE(has_spectrum(fft::fft(to(z, dtype)), spectrum, tolerance));
      EXPECT_TRUE(has_spectrum(fft::ifft(to(spectrum, dtype)), z, tolerance));
      EXPECT_TRUE(has_spectrum(fft::rfft(real(to(z, dtype))), one_side, tolerance));
      EXPECT_TRUE(close_to(fft::irfft(to(one_side, dtype), {.n = n}), real(z), tolerance));
    }
  }
}

TEST(Fourier, ALongPrimeLengthFindsItsTone) {
  constexpr int64_t n = 10007;
  const Tensor tone = cos(remainder(arange(n) * 1234, n).to(float64) * (2 * std::numbers::pi / n));
  const Tensor spectrum = abs(fft::rfft(tone, {.norm = fft::Norm::forward}));
  EXPECT_TRUE(allclose(spectrum, (arange(n / 2 + 1) == 1234).to(float64) / 2, {.atol = 1e-13}));
}

TEST(Fourier, ALineHasTheSameBitsAloneAndBesideNaN) {
  const std::pair<int64_t, DType> cases[] = {
      {12, float32}, {13, float64}, {61, float32}, {280, float32}, {256, float64}};
  for (const auto& [n, dtype] : cases) {
    const Tensor x = Draw().reals({n}, -1, 1, dtype);
    const Tensor columns = stack({x * NAN, x, x, x * NAN, x}, 1);
    for (const int64_t column : {1, 2, 4}) {
      EXPECT_TRUE(same_bits(select(fft::rfft(columns, {.dim = 0}), 1, column), fft::rfft(x)));
    }
  }
}

TEST(Fourier, ThreadsShareTablesThatComeAndGo) {
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([] {
      for (int64_t n = 1; n < 50; ++n) EXPECT_NEAR(real(fft::rfft(ones(n)))(0).item<double>(), n, 1e-3);
    });
  }
}

TEST(Fourier, TheDtypeFollowsTheInput) {
  EXPECT_EQ(fft::fft(arange(4)).dtype(), complex64);
  EXPECT_EQ(fft::rfft(ones(4, {bfloat16})).dtype(), complex64);
  EXPECT_EQ(fft::rfft(ones(4, {float64})).dtype(), complex128);
  EXPECT_EQ(fft::irfft(ones(4, {float64})).dtype(), float64);
}

TEST(Fourier, Frequencies) {
  EXPECT_THAT(doubles(fft::fftfreq(4, 0.5)), ElementsAre(0, 0.5, -1, -0.5));
  EXPECT_THAT(doubles(fft::fftshift(fft::fftfreq(5, 0.2))), ElementsAre(-2, -1, 0, 1, 2));
  EXPECT_THAT(doubles(fft::rfftfreq(5, 0.2)), ElementsAre(0, 1, 2));
}

TEST(Fourier, TheFramesOfAComplexSignalHaveBothSides) {
  const Tensor z = view_as_complex(Draw().reals({6, 2}));
  const Tensor frames = stft(z, 3, {.hop_length = 3, .center = false, .normalized = true});
  EXPECT_TRUE(has_spectrum(transpose(frames), summed_transform(reshape(z, {2, 3})) / std::sqrt(3), 1e-12));
}

TEST(Fourier, ALengthOfMinusOneStandsBesideASymbol) {
  const auto padded = [](const Tensor& x) { return fft::rfftn(x, {.s = {2 * size_of(x, 0), -1}}); };
  const auto jitted = jit(padded);
  for (const int64_t rows : {2, 3, 4, 5}) {
    const Tensor x = Draw().reals({rows, 4});
    EXPECT_TRUE(same_bits(jitted(x), padded(x)));
  }
}

TEST(Fourier, MistakesAreNamed) {
  const Tensor x = ones({2, 8});
  const std::pair<const char*, std::function<void()>> cases[] = {
      {"fft(float32[2, 8]): the signal's length must be positive", [&] { fft::fft(x, {.n = 0}); }},
      {"irfft(float32[1]): the signal's length must be positive", [&] { fft::irfft(ones(1)); }},
      {"rfft(complex64[2, 8]): is not defined for complex64", [&] { fft::rfft(to(x, complex64)); }},
      {"at least one dimension", [&] { fft::fft(scalar(1.0)); }},
      {"at least one dimension", [&] { fft::fftn(scalar(1.0)); }},
      {"out of range", [&] { fft::ifft(x, {.dim = 2}); }},
      {"more than once", [&] { fft::fftn(x, {.dim = {0, -2}}); }},
      {"equally long", [&] { fft::fftn(x, {.s = {2, 2}, .dim = 0}); }},
      {"s has 3 lengths", [&] { fft::fftn(x, {.s = {2, 2, 2}}); }},
      {"length, 8, but is 9", [&] { stft(x, 9, {.center = false}); }},
      {"hop_length must be positive", [&] { stft(x, 4, {.hop_length = 0}); }},
      {"win_length must be from 1", [&] { stft(x, 4, {.win_length = 5}); }},
      {"the window's size and win_length", [&] { stft(x, 4, {.window = ones(1)}); }},
      {"no one-sided transform", [&] { stft(to(x, complex64), 4, {.onesided = true}); }},
  };
  for (const auto& [message, call] : cases) EXPECT_THAT(error_of(call), HasSubstr(message));
}

}  // namespace
}  // namespace topcell::testing
