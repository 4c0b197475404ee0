#include "kernels/families/convolution.h"

#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

WindowAxis axis(int64_t input, int64_t kernel, int64_t stride = 1, int64_t padding = 0, int64_t dilation = 1) {
  return {input, (input + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1, kernel, stride, padding, dilation};
}

/// Calls `term(out, in, weight)` with the three indices of each product in the convolution.
void for_each_term(const Convolution& c, const std::function<void(int64_t, int64_t, int64_t)>& term) {
  const WindowAxis &h = c.height, &w = c.width;
  const int64_t sources = c.in_channels / c.groups, plane = h.output * w.output, taps = h.kernel * w.kernel;
  for (int64_t out = 0; out < c.batch * c.out_channels * plane; ++out) {
    const int64_t image = out / plane / c.out_channels, channel = out / plane % c.out_channels;
    const int64_t first = image * c.in_channels + channel / (c.out_channels / c.groups) * sources;
    for (int64_t tap = 0; tap < sources * taps; ++tap) {
      const int64_t y = out % plane / w.output * h.stride - h.padding + tap % taps / w.kernel * h.dilation;
      const int64_t x = out % w.output * w.stride - w.padding + tap % w.kernel * w.dilation;
      if (y < 0 || y >= h.input || x < 0 || x >= w.input) continue;
      term(out, ((first + tap / taps) * h.input + y) * w.input + x, channel * sources * taps + tap);
    }
  }
}

void check(int64_t batch, int64_t in_channels, int64_t out_channels, int64_t groups, WindowAxis h, WindowAxis w) {
  SCOPED_TRACE(testing::Message() << in_channels << " to " << out_channels << " on " << h.input << " x " << w.input);
  Convolution c{float32, batch, in_channels, out_channels, groups, h, w};
  const int64_t ins = batch * in_channels * h.input * w.input, outs = batch * out_channels * h.output * w.output;
  const int64_t weights = out_channels * in_channels / groups * h.kernel * w.kernel;
  const Numbers in = random_numbers(ins, 1), weight = random_numbers(weights, 2), d_out = random_numbers(outs, 3);
  const Numbers bias = random_numbers(std::max(in_channels, out_channels), 4);
  const bool biased = batch % 2 == 0;
  Numbers out(outs), d_in(ins), d_weight(weights);
  for_each_term(c, [&](int64_t o, int64_t i, int64_t k) {
    out[o] += in[i] * weight[k];
    d_in[i] += d_out[o] * weight[k];
    d_weight[k] += d_out[o] * in[i];
  });
  for (int64_t o = 0; biased && o < outs; ++o) out[o] += bias[o / (h.output * w.output) % out_channels];
  for (int64_t i = 0; biased && i < ins; ++i) d_in[i] += bias[i / (h.input * w.input) % in_channels];
  expect_everywhere(joined({out, d_in, d_weight}), 400, [&](DType dtype) {
    c.dtype = dtype;
    FloatArray x(dtype, {ins}, in), k(dtype, {weights}, weight), dy(dtype, {outs}, d_out);
    FloatArray b(dtype, {std::ssize(bias)}, bias), y(dtype, {outs}), dx(dtype, {ins}), dk(dtype, {weights});
    convolve(c, y.data(), x.data(), k.data(), biased ? b.data() : nullptr);
    convolve_transposed(c, dx.data(), dy.data(), k.data(), biased ? b.data() : nullptr);
    convolve_weight_gradient(c, dk.data(), dy.data(), x.data());
    return joined({y.values(), dx.values(), dk.values()});
  });
}

TEST(Convolution, ThreeByThree) {
  check(6, 1, 32, 1, axis(12, 3, 1, 1), axis(19, 3, 1, 1));
  check(4, 32, 64, 1, axis(7, 3, 1, 1), axis(7, 3, 1, 1));
  check(2, 3, 270, 1, axis(4, 3, 1, 1), axis(6, 3, 1, 1));
  check(2, 5, 7, 1, axis(6, 3, 1, 1), axis(35, 3, 1, 1));
  check(1, 67, 70, 1, axis(5, 3), axis(4, 3));
}

TEST(Convolution, ThreeByThreeWithManyChannels) {
  check(2, 16, 16, 1, axis(8, 3, 1, 1), axis(8, 3, 1, 1));
  check(5, 17, 21, 1, axis(7, 3), axis(9, 3));
  check(2, 34, 38, 2, axis(5, 3, 1, 3), axis(6, 3, 1, 2));
  check(1, 16, 17, 1, axis(3, 3, 1, 1), axis(201, 3, 1, 1));
  check(8, 65, 70, 1, axis(4, 3, 1, 1), axis(4, 3, 1, 1));
  check(2, 16, 19, 1, axis(29, 3, 1, 1), axis(27, 3));
}

TEST(Convolution, RandomDepthwiseGeometry) {
  std::minstd_rand engine(11);
  const auto from = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(engine); };
  const auto any_axis = [&](int64_t least) {
    return WindowAxis{from(least, 3 * least + 4), from(1, 20), from(1, 4), from(1, 2), from(0, 4), from(1, 2)};
  };
  for (int i = 0; i < 60; ++i) {
    const int64_t batch = from(1, 2), channels = from(1, 5);
    const WindowAxis height = any_axis(1), width = any_axis(12);
    check(batch, channels, channels, channels, height, width);
  }
}

// Transforms would subtract the infinity from itself, and add the two large numbers.
TEST(Convolution, ElementsThatAreNotFiniteStayWhereTheyBelong) {
  for (const int64_t groups : {1, 16}) {
    const Convolution c{float32, 1, 16, 16, groups, axis(14, 3), axis(14, 3)};
    const int64_t ins = int64_t{16} * 14 * 14, outs = int64_t{16} * 12 * 12, weights = 16 / groups * 16 * 9;
    Numbers in(ins, 1), weight(weights, 0x1p-10), d_out(outs, 0x1p-10), out(outs), d_in(ins), d_weight(weights);
    in[14 * 5 + 13] = d_out[700] = INFINITY;
    in[1000] = in[1001] = 0x1p127;
    for_each_term(c, [&](int64_t o, int64_t i, int64_t k) {
      out[o] += in[i] * weight[k];
      d_in[i] += d_out[o] * weight[k];
      d_weight[k] += d_out[o] * in[i];
    });
    const Numbers expected = joined({out, d_in, d_weight});
    for_each_isa([&] {
      FloatArray x(float32, {ins}, in), k(float32, {weights}, weight), dy(float32, {outs}, d_out);
      FloatArray y(float32, {outs}), dx(float32, {ins}), dk(float32, {weights});
      convolve(c, y.data(), x.data(), k.data(), nullptr);
      convolve_transposed(c, dx.data(), dy.data(), k.data(), nullptr);
      convolve_weight_gradient(c, dk.data(), dy.data(), x.data());
      const Numbers actual = joined({y.values(), dx.values(), dk.values()});
      for (size_t i = 0; i < actual.size(); ++i) {
        ASSERT_TRUE(std::isinf(expected[i]) ? actual[i] == expected[i] : std::isfinite(actual[i])) << i;
      }
    });
  }
}

TEST(Convolution, OneByOne) {
  check(3, 19, 21, 1, axis(9, 1), axis(7, 1));
  check(2, 19, 21, 1, axis(9, 1, 2), axis(8, 1, 2));
  check(1, 9, 17, 1, axis(33, 1), axis(37, 1));
  check(2, 6, 10, 2, axis(9, 1), axis(7, 1));
  check(2, 2, 1, 1, axis(9, 1), axis(7, 1, 1, 2));
  check(11, 10, 6, 2, axis(7, 1), axis(7, 1));
  check(1, 200, 3, 1, axis(7, 1), axis(7, 1));
  check(5, 21, 19, 1, axis(3, 1), axis(4, 1));
  check(3, 5, 17, 1, axis(8, 1, 2), axis(34, 1, 2));
}

TEST(Convolution, Depthwise) {
  check(4, 24, 24, 24, axis(17, 3, 1, 1), axis(35, 3, 1, 1));
  check(2, 57, 38, 19, axis(9, 3, 2, 1), axis(11, 3, 2, 2, 2));
  check(3, 17, 17, 17, axis(5, 1, 3), axis(9, 2, 4));
  check(2, 19, 38, 19, axis(21, 3, 2, 1), axis(51, 3, 2, 1));
  check(1, 5, 10, 5, axis(17, 5, 2, 2), axis(38, 3, 2, 1));
}

TEST(Convolution, LargePlanes) {
  check(1, 2, 17, 1, axis(45, 3, 1, 1), axis(41, 2));
  check(2, 9, 9, 1, {}, axis(1500, 3, 2, 1));
  check(1, 1, 2, 1, {}, axis(5000, 7));
}

TEST(Convolution, StridedImagesThatAreTakenAFewAtATime) { check(3, 2, 1, 1, axis(401, 2, 3), axis(400, 2, 2)); }

TEST(Convolution, RandomGeometry) {
  std::minstd_rand engine(7);
  const auto from = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(engine); };
  const auto any_axis = [&] {
    return WindowAxis{from(1, 12), from(1, 7), from(1, 4), from(1, 4), from(0, 4), from(1, 3)};
  };
  for (int i = 0; i < 80; ++i) {
    const int64_t batch = from(1, 2), groups = i % 8 == 0 ? 9 : from(1, 3), sources = from(1, 11),
                  results = from(1, 11);
    const WindowAxis height = any_axis(), width = any_axis();
    check(batch, groups * sources, groups * results, groups, height, width);
  }
}

TEST(Convolution, EmptySizes) {
  check(0, 2, 3, 1, axis(4, 3), axis(4, 3));
  check(2, 0, 17, 1, axis(4, 3), axis(4, 3));
  check(2, 3, 0, 1, axis(4, 3), axis(4, 3));
  check(2, 2, 17, 1, axis(0, 1, 1, 1), axis(4, 3));
  check(2, 17, 2, 1, axis(4, 3), axis(2, 3));
}

}  // namespace
}  // namespace topcell::kernels
