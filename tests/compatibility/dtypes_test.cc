#include <topcell/c.h>

#include <array>
#include <complex>
#include <numbers>

#include "checks.h"

namespace {

static_assert(std::array<topcell_dtype, 4>{TOPCELL_INT8, TOPCELL_INT16, TOPCELL_COMPLEX64, TOPCELL_COMPLEX128} ==
              std::array{8, 9, 10, 11});
static_assert(tc::dtype_of<int8_t> == tc::int8 && tc::dtype_of<int16_t> == tc::int16);
static_assert(tc::dtype_of<std::complex<float>> == tc::complex64 && tc::item_size(tc::complex128) == 16);
static_assert(tc::is_half(tc::bfloat16) && tc::is_complex(tc::complex64) && !tc::is_floating(tc::complex64));
static_assert(tc::is_differentiable(tc::complex128) && !tc::is_differentiable(tc::int16));

TEST(KeptDTypes, ComplexNumbers) {
  const tc::Tensor z = tc::complex(reals({0}), reals({2}));
  EXPECT_TRUE(holds(tc::cat({tc::real(z), tc::imag(tc::conj(z)), tc::angle(z)}), {0, -2, std::numbers::pi / 2}));
  EXPECT_TRUE(holds(tc::view_as_real(z * std::complex(0.0, 1.0)), {-2, 0}));
  EXPECT_EQ(tc::view_as_complex(reals({3, 4})).item<std::complex<float>>(), std::complex(3.0F, 4.0F));
}

TEST(KeptDTypes, FourierTransforms) {
  namespace fft = tc::fft;
  const tc::Tensor x = reals({1, 2, 3, 4});
  const fft::Options one{.n = 4, .dim = 0, .norm = fft::Norm::ortho};
  const fft::MultiOptions all{.s = {4}, .dim = {0}, .norm = fft::Norm::forward};
  EXPECT_TRUE(holds(tc::view_as_real(fft::rfft(x, {.norm = fft::Norm::backward})), {10, 0, -2, 2, -2, 0}));
  EXPECT_TRUE(holds(fft::irfft(fft::rfft(x, one), one), {1, 2, 3, 4}));
  EXPECT_TRUE(holds(tc::real(fft::ifft(fft::fft(x, one), one)), {1, 2, 3, 4}));
  EXPECT_TRUE(holds(fft::irfftn(fft::rfftn(x, all), all), {1, 2, 3, 4}));
  EXPECT_TRUE(holds(tc::real(fft::ifftn(fft::fftn(x, all), all)), {1, 2, 3, 4}));
  EXPECT_TRUE(holds(fft::ifftshift(fft::fftshift(x)), {1, 2, 3, 4}));
  EXPECT_TRUE(holds(tc::cat({fft::fftfreq(2), fft::rfftfreq(2)}), {0, -0.5, 0, 0.5}));
  const tc::StftOptions frames{.hop_length = 2,
                               .win_length = 2,
                               .window = reals({1, 1}),
                               .center = true,
                               .pad_mode = tc::PadMode::constant,
                               .normalized = false,
                               .onesided = true};
  EXPECT_TRUE(holds(tc::real(tc::stft(x, 2, frames)), {1, 5, 4, -1, -1, 4}));
}

}  // namespace
