#include "kernels/families/normalization.h"

#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

constexpr double epsilon = 1e-5;

void check(int64_t rows, int64_t width, bool affine) {
  SCOPED_TRACE(testing::Message() << rows << " x " << width);
  const Numbers x = random_numbers(rows * width, 1), d_out = random_numbers(rows * width, 2);
  const Numbers weight = affine ? random_numbers(width, 3) : Numbers(width, 1);
  const Numbers bias = affine ? random_numbers(width, 4) : Numbers(width);
  Numbers out, d_x, d_weight(width), d_bias(width);
  for (int64_t first = 0; first < rows * width; first += width) {
    const auto average = [&](auto term) {
      long double sum = 0;
      for (int64_t j = 0; j < width; ++j) sum += term(j);
      return static_cast<double>(sum / width);
    };
    const double mean = average([&](int64_t j) { return x[first + j]; });
    const double deviation = std::sqrt(average([&](int64_t j) { return std::pow(x[first + j] - mean, 2); }) + epsilon);
    const auto normal = [&](int64_t j) { return (x[first + j] - mean) / deviation; };
    const auto d_normal = [&](int64_t j) { return d_out[first + j] * weight[j]; };
    const double shift = average(d_normal), slope = average([&](int64_t j) { return d_normal(j) * normal(j); });
    for (int64_t j = 0; j < width; ++j) {
      out.push_back(normal(j) * weight[j] + bias[j]);
      d_x.push_back((d_normal(j) - shift - slope * normal(j)) / deviation);
      d_weight[j] += d_out[first + j] * normal(j);
      d_bias[j] += d_out[first + j];
    }
  }
  expect_everywhere(joined({out, d_x, d_weight, d_bias}), 20 + rows, [&](DType dtype) {
    FloatArray in(dtype, {rows, width}, x), dy(dtype, {rows, width}, d_out);
    FloatArray w(dtype, {width}, weight), b(dtype, {width}, bias), mean(dtype, {rows}), inverse(dtype, {rows});
    FloatArray y(dtype, {rows, width}), dx(dtype, {rows, width}), dw(dtype, {width}), db(dtype, {width});
    const LayerNorm norm{dtype, rows, width, in.data(), affine ? w.data() : nullptr, mean.data(), inverse.data()};
    layer_norm(norm, y.data(), affine ? b.data() : nullptr, epsilon);
    layer_norm_gradient(norm, dx.data(), dw.data(), db.data(), dy.data());
    Numbers together = joined({y.values(), dx.values(), dw.values(), db.values()});
    layer_norm(norm, y.data(), affine ? b.data() : nullptr, epsilon);
    layer_norm_gradient(norm, dx.data(), nullptr, nullptr, dy.data());
    layer_norm_gradient(norm, nullptr, dw.data(), nullptr, dy.data());
    layer_norm_gradient(norm, nullptr, nullptr, db.data(), dy.data());
    EXPECT_TRUE(same_bits(together, joined({y.values(), dx.values(), dw.values(), db.values()})));
    return together;
  });
}

TEST(LayerNorm, MatchesTheDefinitionWithItsGradient) {
  for (const bool affine : {false, true}) {
    for (const int64_t width : {0, 1, 7, 16, 37, 128, 5003}) check(5, width, affine);
    check(0, 9, affine);
  }
  check(1001, 131, true);
}

TEST(LayerNorm, VarianceSurvivesALargeMean) {
  expect_everywhere({1e6, 0.5, -1, 1, -1, 1}, 2, [](DType dtype) {
    FloatArray x(dtype, {4}, {1e6 - 2, 1e6 + 2, 1e6 - 2, 1e6 + 2}), y(dtype, {4}), mean(dtype, {1}),
        inverse(dtype, {1});
    layer_norm({dtype, 1, 4, x.data(), nullptr, mean.data(), inverse.data()}, y.data(), nullptr, 0);
    return joined({mean.values(), inverse.values(), y.values()});
  });
}

}  // namespace
}  // namespace topcell::kernels
