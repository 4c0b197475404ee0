#include <gmock/gmock.h>

#include <algorithm>

#include "kernels/families/softmax.h"
#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

using Kernel = std::function<void(void* out, const void* x, const void* dy, Lines lines)>;
using Reference = std::function<Numbers(const Numbers& x, const Numbers& dy)>;

const Extents shapes[] = {{3, 1, 1},  {37, 10, 1}, {2, 16, 1},  {3, 37, 1},    {40, 4200, 1}, {2, 7, 3},
                          {2, 5, 37}, {1, 300, 2}, {2, 3, 600}, {2, 200, 333}, {0, 4, 1},     {2, 0, 3}};

// Applies `reference` to each line.
Numbers by_lines(const Extents& shape, const Numbers& x, const Numbers& dy, const Reference& reference) {
  const int64_t length = shape[1], inner = shape[2];
  Numbers out(x.size());
  for (int64_t line = 0; length > 0 && line < shape[0] * inner; ++line) {
    const auto at = [&](int64_t i) { return (line / inner * length + i) * inner + line % inner; };
    Numbers line_x, line_dy;
    for (int64_t i = 0; i < length; ++i) line_x.push_back(x[at(i)]), line_dy.push_back(dy[at(i)]);
    const Numbers result = reference(line_x, line_dy);
    for (int64_t i = 0; i < length; ++i) out[at(i)] = result[i];
  }
  return out;
}

// The kernel writes over its input, which is the harder case.
void expect_lines(const Extents& shape, const Numbers& x, double roundings, const Kernel& kernel,
                  const Reference& reference) {
  SCOPED_TRACE(testing::PrintToString(shape));
  const Numbers dy = random_numbers(count_of(shape), 2);
  const Extents flat = {count_of(shape)};
  FloatArray floats[] = {{float32, flat, x}, {float32, flat, dy}},
             doubles[] = {{float64, flat, x}, {float64, flat, dy}};
  expect_everywhere(by_lines(shape, x, dy, reference), roundings, [&](DType dtype) {
    FloatArray* inputs = dtype == float32 ? floats : doubles;
    FloatArray out = inputs[0];
    kernel(out.data(), out.data(), inputs[1].data(), {dtype, shape[0], shape[1], shape[2]});
    return out.values();
  });
}

// Inputs are `centre` ± `spread`.
void expect_all_shapes(float centre, float spread, double roundings, const Kernel& kernel, const Reference& reference) {
  for (const Extents& shape : shapes) {
    Numbers x = random_numbers(count_of(shape), 1);
    for (double& number : x) number = static_cast<float>(centre + spread * number);
    expect_lines(shape, x, roundings, kernel, reference);
  }
}

Numbers log_probabilities(Numbers x) {
  const long double largest = std::ranges::max(x);
  long double total = 0;
  for (double number : x) total += std::exp(number - largest);
  for (double& number : x) number = number - largest - std::log(total);
  return x;
}

Numbers naive_log_softmax(const Numbers& x, const Numbers&) { return log_probabilities(x); }

Numbers naive_softmax(const Numbers& x, const Numbers&) {
  Numbers y = log_probabilities(x);
  for (double& number : y) number = std::exp(number);
  return y;
}

const Kernel run_softmax = [](void* out, const void* x, const void*, Lines lines) { softmax(out, x, lines); };
const Kernel run_log_softmax = [](void* out, const void* x, const void*, Lines lines) { log_softmax(out, x, lines); };

TEST(Softmax, MatchesItsFormula) {
  expect_all_shapes(-1000, 8, 3, run_softmax, naive_softmax);
  expect_all_shapes(1000, 8, 4, run_log_softmax, naive_log_softmax);
}

TEST(Softmax, BackwardFormsMatchTheirFormulas) {
  expect_all_shapes(
      0.05, 0.05, 3, [](void* out, const void* y, const void* dy, Lines lines) { softmax_backward(out, dy, y, lines); },
      [](Numbers y, const Numbers& dy) {
        const long double dot = std::inner_product(y.begin(), y.end(), dy.begin(), 0.0L);
        for (size_t i = 0; i < y.size(); ++i) y[i] *= dy[i] - dot;
        return y;
      });
  for (const Extents& shape : shapes) {
    const Numbers x = random_numbers(count_of(shape), 1);
    const Numbers y = FloatArray(float32, shape, by_lines(shape, x, x, naive_log_softmax)).values();
    expect_lines(
        shape, y, 4,
        [](void* out, const void* y, const void* dy, Lines lines) { log_softmax_backward(out, dy, y, lines); },
        [](Numbers y, const Numbers& dy) {
          const long double total = std::accumulate(dy.begin(), dy.end(), 0.0L);
          for (size_t i = 0; i < y.size(); ++i) y[i] = dy[i] - std::exp(y[i]) * total;
          return y;
        });
  }
}

TEST(Softmax, InfinitiesAndNanFollowTheFormula) {
  const Kernel zero_if_masked = [](void* out, const void* x, const void*, Lines lines) {
    softmax(out, x, lines, true);
  };
  const Reference zeros_or_softmax = [](const Numbers& x, const Numbers& dy) {
    return std::ranges::count(x, -INFINITY) == std::ssize(x) ? Numbers(x.size()) : naive_softmax(x, dy);
  };
  for (const Extents& shape : {Extents{1, 3, 1}, {1, 19, 1}, {1, 3, 2}}) {
    for (const double rest : Numbers{0.5, -INFINITY}) {
      for (const double odd : Numbers{NAN, INFINITY, -INFINITY, 2}) {
        for (const int64_t place : {int64_t{0}, count_of(shape) - 1}) {
          Numbers x(count_of(shape), rest);
          x[place] = odd;
          expect_lines(shape, x, 2, run_softmax, naive_softmax);
          expect_lines(shape, x, 2, run_log_softmax, naive_log_softmax);
          expect_lines(shape, x, 2, zero_if_masked, zeros_or_softmax);
        }
      }
    }
  }
}

TEST(Cumsum, KeepsARunningTotal) {
  expect_all_shapes(
      2, 1, 1, [](void* out, const void* x, const void*, Lines lines) { cumsum(out, x, lines); },
      [](Numbers x, const Numbers&) {
        std::partial_sum(x.begin(), x.end(), x.begin());
        return x;
      });
  std::vector<int32_t> x = {-3, 1, INT32_MAX, 3};
  cumsum(x.data(), x.data(), {int32, 1, 4, 1});
  EXPECT_THAT(x, testing::ElementsAre(-3, -2, INT32_MAX - 2, INT32_MIN));
}

TEST(ArgExtreme, ManyColumnsAgreeWithSingleLines) {
  const Extents shape = {2, 5, 300};
  const double choices[] = {-INFINITY, -INFINITY, -1, -0.0, 0, 1, INFINITY, NAN};
  Numbers x = random_numbers(count_of(shape), 1);
  for (double& number : x) number = choices[static_cast<int>(std::abs(number) * 1000) % 8];
  for (const bool largest : {false, true}) {
    const Numbers of_lines = by_lines(shape, x, x, [&](const Numbers& line, const Numbers&) {
      int64_t place = -1;
      arg_extreme(largest, &place, line.data(), {float64, 1, shape[1], 1});
      return Numbers(line.size(), static_cast<double>(place));
    });
    Numbers expected;
    for (int64_t i = 0; i < shape[0] * shape[2]; ++i)
      expected.push_back(of_lines[i / shape[2] * shape[1] * shape[2] + i % shape[2]]);
    expect_everywhere(expected, 0, [&](DType dtype) {
      Extents out(expected.size());
      arg_extreme(largest, out.data(), FloatArray(dtype, shape, x).data(), {dtype, shape[0], shape[1], shape[2]});
      return Numbers(out.begin(), out.end());
    });
  }
}

TEST(ArgExtreme, FindsTheFirstAndPrefersNan) {
  const std::vector<float> x = {1, 7, 7, 1, 2, NAN, 9, NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY};
  const auto places = [&](bool largest, Lines lines) {
    Extents out(lines.outer * lines.inner);
    arg_extreme(largest, out.data(), x.data(), lines);
    return out;
  };
  EXPECT_EQ(places(true, {float32, 3, 4, 1}), (Extents{1, 1, 0}));
  EXPECT_EQ(places(false, {float32, 3, 4, 1}), (Extents{0, 1, 0}));
  EXPECT_EQ(places(true, {float32, 1, 3, 4}), (Extents{1, 1, 1, 1}));
  EXPECT_EQ(places(false, {float32, 1, 3, 4}), (Extents{2, 1, 2, 1}));
  EXPECT_EQ(places(true, {float32, 2, 3, 2}), (Extents{1, 2, 0, 0}));
}

}  // namespace
}  // namespace topcell::kernels
