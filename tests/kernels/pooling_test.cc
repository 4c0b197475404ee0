#include "kernels/families/pooling.h"

#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

/// Seeded shapes, some with windows that hang over the input or miss it, and a few large or empty ones.
std::vector<Pooling> pooling_shapes() {
  std::minstd_rand engine(7);
  const auto from = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(engine); };
  const auto any_axis = [&](int64_t longest) {
    const int64_t input = from(1, longest), stride = from(1, 3);
    return WindowAxis{input, input / stride + from(0, 1), from(1, 4), stride, from(0, 2), from(1, 2)};
  };
  std::vector<Pooling> all = {{float32, 150, {28, 14, 2, 2}, {28, 14, 2, 2}},
                              {float32, 5, {7, 3, 2, 2}, {75, 37, 2, 2}},
                              {float32, 3, {7, 1, 7}, {40, 1, 40}},
                              {float32, 2, {2, 5}, {3, 7}},
                              {float32, 0, {4, 2, 2, 2}, {}}};
  for (int i = 0; i < 60; ++i) all.push_back({float32, from(1, 4), any_axis(7), any_axis(45)});
  return all;
}

int64_t input_plane(const Pooling& p) { return p.height.input * p.width.input; }
int64_t output_plane(const Pooling& p) { return p.height.output * p.width.output; }

Extents taps_inside(const WindowAxis& axis, int64_t o) {
  Extents taps;
  for (int64_t t = 0; t < axis.kernel; ++t) {
    const int64_t i = o * axis.stride - axis.padding + t * axis.dilation;
    if (i >= 0 && i < axis.input) taps.push_back(i);
  }
  return taps;
}

/// Few distinct values, so that maxima tie, with some NaN and much -inf.
Numbers awkward_numbers(int64_t count) {
  Numbers numbers = random_numbers(count, 1);
  for (double& x : numbers) x = x > 0.9 ? NAN : x < -0.4 ? -INFINITY : std::round(4 * x);
  return numbers;
}

TEST(MaxPool, PicksAndRoutesAsPyTorchDoes) {
  for (Pooling p : pooling_shapes()) {
    const int64_t ins = p.planes * input_plane(p), outs = p.planes * output_plane(p);
    const Numbers in = awkward_numbers(ins), d_out = random_numbers(outs, 2);
    Numbers out(outs, -INFINITY), places(outs, -1), d_in(ins), gathered(outs);
    for (int64_t o = 0; o < outs; ++o) {
      const int64_t first = o / output_plane(p) * input_plane(p);
      int64_t best = -1;
      for (const int64_t y : taps_inside(p.height, o / p.width.output % p.height.output)) {
        for (const int64_t x : taps_inside(p.width, o % p.width.output)) {
          const int64_t i = first + y * p.width.input + x;
          if (best < 0 || in[i] > in[best] || std::isnan(in[i])) best = i;
        }
      }
      if (best < 0) continue;
      out[o] = gathered[o] = in[best];
      places[o] = static_cast<double>(best - first);
      d_in[best] += d_out[o];
    }
    expect_everywhere(joined({out, places, d_in, gathered}), 8, [&](DType dtype) {
      p.dtype = dtype;
      FloatArray x(dtype, {ins}, in), y(dtype, {outs}), dx(dtype, {ins}), again(dtype, {outs});
      std::vector<int32_t> at(outs);
      max_pool(p, y.data(), at.data(), x.data());
      scatter_to_positions(p, dx.data(), FloatArray(dtype, {outs}, d_out).data(), at.data());
      gather_from_positions(p, again.data(), x.data(), at.data());
      return joined({y.values(), Numbers(at.begin(), at.end()), dx.values(), again.values()});
    });
  }
}

/// The inputs that output `o` averages along one axis, and that axis's share of the divisor.
std::pair<Extents, int64_t> averaged(WindowAxis axis, Averaging averaging, int64_t o) {
  axis.dilation = 1;
  Extents taps = taps_inside(axis, o);
  if (averaging == Averaging::adaptive) {
    taps.clear();
    for (int64_t i = 0; i < axis.input; ++i) {
      if ((i + 1) * axis.output > o * axis.input && i * axis.output < (o + 1) * axis.input) taps.push_back(i);
    }
  }
  axis.input += 2 * axis.padding;
  axis.padding = 0;
  return {taps, std::ssize(averaging == Averaging::with_padding ? taps_inside(axis, o) : taps)};
}

TEST(AveragePool, MatchesTheDefinitionWithItsGradient) {
  for (const Averaging averaging : {Averaging::without_padding, Averaging::with_padding, Averaging::adaptive}) {
    for (Pooling p : pooling_shapes()) {
      const int64_t ins = p.planes * input_plane(p), outs = p.planes * output_plane(p);
      const Numbers in = random_numbers(ins, 1), d_out = random_numbers(outs, 2);
      Numbers out(outs), d_in(ins);
      for (int64_t o = 0; o < outs; ++o) {
        const auto [rows, height] = averaged(p.height, averaging, o / p.width.output % p.height.output);
        const auto [columns, width] = averaged(p.width, averaging, o % p.width.output);
        for (const int64_t y : rows) {
          for (const int64_t x : columns) {
            const int64_t i = o / output_plane(p) * input_plane(p) + y * p.width.input + x;
            out[o] += in[i] / static_cast<double>(height * width);
            d_in[i] += d_out[o] / static_cast<double>(height * width);
          }
        }
      }
      expect_everywhere(joined({out, d_in}), 8, [&](DType dtype) {
        p.dtype = dtype;
        FloatArray y(dtype, {outs}), dx(dtype, {ins});
        average_pool(p, averaging, y.data(), FloatArray(dtype, {ins}, in).data());
        average_pool_gradient(p, averaging, dx.data(), FloatArray(dtype, {outs}, d_out).data());
        return joined({y.values(), dx.values()});
      });
    }
  }
}

}  // namespace
}  // namespace topcell::kernels
