// Finite inputs whose answer is finite, though a plain formula for it overflows, underflows or cancels.

#include <cfloat>

#include "tests/kernels/each_isa.h"
#include "tests/support/checked_cell.h"
#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

/// function(s x) = s^degree function(x)
struct Homogeneous {
  std::string name;
  int degree;
  /// Whether adding a number to every element changes nothing.
  bool ignores_shifts;
  OfTensor function;
};

/// For inputs of rank 3.
std::vector<Homogeneous> homogeneous_ops() {
  using T = const Tensor&;
  std::vector<Homogeneous> ops = {
      {"layer_norm", 0, true, [](T x) { return layer_norm(x, x.size(2), {}, {}, {0}); }},
      {"group_norm", 0, true, [](T x) { return group_norm(x, 2, {}, {}, {0}); }},
      {"batch_norm", 0, true, [](T x) { return batch_norm(x, {}, {}, {}, {}, {.training = true, .eps = 0}); }},
      {"rms_norm", 0, false, [](T x) { return rms_norm(x, x.size(2), {}, {0}); }},
      {"avg_pool2d", 1, false, [](T x) { return avg_pool2d(x, 2); }},
      {"adaptive_avg_pool2d", 1, false, [](T x) { return adaptive_avg_pool2d(x, 1); }},
      {"l1_loss", 1, false, [](T x) { return l1_loss(x, zeros_like(x)); }},
      {"atan2", 0, false, [](T x) { return atan2(x(0), x(1)); }},
  };
  for (const Ints& dims : {Ints(), Ints(0), Ints(2), Ints{0, 2}}) {
    const std::string over = " over " + text_of(dims);
    ops.push_back({"mean" + over, 1, false, [=](T x) { return mean(x, dims); }});
    ops.push_back({"std" + over, 1, true, [=](T x) { return stddev(x, dims, {.correction = 0}); }});
    ops.push_back({"var" + over, 2, true, [=](T x) { return var(x, dims, {.correction = 0}); }});
    for (const double ord : {2.0, 3.0, 1.5, -2.0}) {
      ops.push_back({"norm " + text_of(ord) + over, 1, false, [=](T x) { return vector_norm(x, ord, dims); }});
    }
  }
  ops.push_back({"mse_loss", 2, false, [](T x) { return mse_loss(x, zeros_like(x)); }});
  return ops;
}

/// Sixty-fourths of either sign and sizes from ½ to 2, which a power of two scales and shifts exactly.
Tensor coarse_numbers(const Ints& shape) {
  Draw draw;
  const Tensor sizes = to(draw.integers(shape, 96) + 32, float64) / 64;
  return where(draw.reals(shape) < 0.5, sizes, -sizes);
}

OfTensor with_weights(const OfTensor& function) {
  return [=](const Tensor& x) {
    const Tensor y = function(x);
    return y * to(Draw(5).reals(y.shape(), 0.5, 1, float32), y.dtype());
  };
}

int largest_exponent(DType dtype) { return dtype == float32 ? FLT_MAX_EXP - 1 : DBL_MAX_EXP - 1; }

/// Compares `function(moved)` with `function(plain)` times 2^exponent, unless the dtype cannot hold that.
void expect_rescaled(const OfTensor& function, const Tensor& moved, const Tensor& plain, int exponent) {
  const Tensor expected = function(plain);
  const double largest = max(abs(expected)).item<double>();
  const double size = std::log2(largest) + exponent;
  const int limit = largest_exponent(moved.dtype());
  if (largest != 0 && (size >= limit + 1 || size < 4 - limit)) return;
  const Tensor result = function(moved);
  const Tensor rescaled = tabulate(result.shape(), [&](const Ints& i) { return std::ldexp(at(result, i), -exponent); });
  const double unit = largest == 0 ? 1 : largest;
  EXPECT_TRUE(close_to(rescaled / unit, expected / unit, moved.dtype() == float32 ? 2e-5 : 1e-12));
}

/// The value and two derivatives at (plain + shift) · 2^exponent.
void expect_homogeneous(const Homogeneous& op, DType dtype, int exponent, double shift = 0) {
  SCOPED_TRACE(op.name + " in " + text_of(dtype) + " at 2^" + text_of(exponent) + ", shifted by " + text_of(shift));
  const Tensor plain = coarse_numbers({5, 4, 19});
  const Tensor moved = to((plain + shift) * std::ldexp(1, exponent), dtype);
  const OfTensor weighted = with_weights(op.function);
  expect_rescaled(op.function, moved, plain, op.degree * exponent);
  if (!all(isfinite(op.function(moved))).item<bool>()) return;
  for (const bool recorded : {false, true}) {
    expect_rescaled(slope_of(weighted, recorded), moved, plain, (op.degree - 1) * exponent);
  }
  SCOPED_TRACE("second order");
  // The gradient by a line's deviation is a sum over the line, and needs that much room above the result.
  const OfTensor smaller_slope = [&](const Tensor& x) { return slope_of(weighted, true)(x) / 32; };
  expect_rescaled(slope_of(with_weights(smaller_slope)), moved, plain, (op.degree - 2) * exponent);
}

TEST(Magnitudes, ScalingAnInputScalesValuesAndDerivatives) {
  kernels::for_each_isa([] {
    for (const Homogeneous& op : homogeneous_ops()) {
      for (const DType dtype : {float32, float64}) {
        const int top = largest_exponent(dtype);
        for (const int exponent : {top, top * 2 / 3, top / 2, top / 3, -top / 3, -top / 2, -top * 2 / 3}) {
          expect_homogeneous(op, dtype, exponent);
        }
      }
    }
  });
}

TEST(Magnitudes, ALargeMeanCostsNoDigits) {
  kernels::for_each_isa([] {
    for (const Homogeneous& op : homogeneous_ops()) {
      if (!op.ignores_shifts) continue;
      for (const double shift : {10.0, 300.0, 1e5}) expect_homogeneous(op, float32, 0, shift);
      expect_homogeneous(op, float32, 70, 1e5);
      expect_homogeneous(op, float64, 0, 1e13);
    }
  });
}

TEST(Magnitudes, AConstantHasNoDeviation) {
  for (const Homogeneous& op : homogeneous_ops()) {
    if (!op.ignores_shifts || op.degree == 0) continue;
    EXPECT_TRUE(has_digits_of(max(op.function(full({5, 4, 19}, 7.7e29))), {0})) << op.name;
  }
  for (const Tensor& x : {full({7, 2, 1001}, 0.1), full({7, 2, 1001}, -3.1e38), full({7, 2, 33}, 1.1e308, {float64})}) {
    for (const Tensor& y : {layer_norm(x, x.size(2)), group_norm(x, 2), batch_norm(x, {}, {}, {}, {}, {true})}) {
      EXPECT_TRUE(has_digits_of(max(abs(y)), {0}));
    }
  }
}

/// Plain samples beside ones that need each kind of care.
Tensor mixed_samples(const Ints& shape) {
  const Tensor scales = tensor({1.0, 1e30, 1.0, 1e-30}), shifts = tensor({0.0, 0.0, 1e4, 0.0});
  return Draw().reals(shape, 0.1, 1, float32) * unsqueeze(scales, 1) + unsqueeze(shifts, 1);
}

TEST(Magnitudes, CarefulResultsDependOnNeitherThreadsNorStrides) {
  const Tensor x = mixed_samples({40, 4, 600});
  const Tensor turned = permute(contiguous(permute(x, {2, 1, 0})), {2, 1, 0});
  for (const Homogeneous& op : homogeneous_ops()) {
    for (const OfTensor& function : {op.function, slope_of(with_weights(op.function))}) {
      const Tensor alone = kernels::with_threads(1, [&] { return function(x); });
      EXPECT_TRUE(same_bits(kernels::with_threads(3, [&] { return function(turned); }), alone)) << op.name;
    }
  }
}

TEST(Magnitudes, ALineIsTheSameBesideOthersThatNeedCare) {
  const Tensor x = mixed_samples({1, 4, 50})(0);
  for (int row = 0; row < 4; ++row) {
    EXPECT_TRUE(same_bits(stddev(x, 1)(row), stddev(x(row))));
    EXPECT_TRUE(same_bits(layer_norm(x, 50)(row), layer_norm(x(row), 50)));
    EXPECT_TRUE(same_bits(slope_of(with_weights([&](const Tensor& all) { return layer_norm(all, 50)(row); }))(x)(row),
                          slope_of(with_weights([](const Tensor& one) { return layer_norm(one, 50); }))(x(row))));
  }
}

TEST(Magnitudes, OneGraphServesPlainAndCarefulSteps) {
  const Tensor plain = to(coarse_numbers({5, 4, 19}), float32);
  for (const Homogeneous& op : homogeneous_ops()) {
    SCOPED_TRACE(op.name);
    CheckedCell cell;
    const auto jitted = jit(op.function);
    const auto step = [&](const Tensor& x) { return cell.step(x, x, [&] { return op.function(x); }); };
    EXPECT_EQ(step(plain), Outcome::recorded);
    for (const Tensor& x : {plain * 1e19, plain * 1e-25, plain + 1e4}) {
      EXPECT_EQ(step(x), Outcome::reused);
      EXPECT_TRUE(same_bits(jitted(x), op.function(x)));
    }
  }
}

TEST(Magnitudes, RunningStatisticsTakeALargeVariance) {
  const Tensor running_mean = buffer(zeros(1)), running_var = buffer(ones(1));
  const Tensor batch = tile(tensor({{3e18}, {1e18}}), {1000, 1});
  batch_norm(batch, running_mean, running_var, {}, {}, {.training = true, .momentum = 0.5});
  EXPECT_TRUE(has_digits_of(cat({running_mean, running_var}), {1e18, 0.5e36 * 2000 / 1999}));
}

TEST(Magnitudes, AMeanLossIsFiniteWhereTheSumIsNot) {
  for (const auto& [dtype, large] : {std::pair{float32, 2e38}, std::pair{float64, 1e308}}) {
    const Tensor logs = tile(tensor({{-large, 0.0}}, {dtype}), {4, 1}), classes = zeros(4, {int64});
    EXPECT_TRUE(has_digits_of(nll_loss(logs, classes), {large}));
    EXPECT_TRUE(has_digits_of(cross_entropy(logs, classes, {.label_smoothing = 1}), {large / 2}));
    EXPECT_TRUE(has_digits_of(kl_div(logs, ones_like(logs), {Reduction::batchmean}), {large}));
    EXPECT_TRUE(has_digits_of(binary_cross_entropy_with_logits(logs, ones_like(logs)), {large / 2}));
  }
}

TEST(Magnitudes, AProductMayLeaveTheRangeOnItsWay) {
  for (const double factor : {1e30, 1e-30}) {
    const Tensor column = tensor({{factor}, {factor}, {1 / factor}, {3 / factor}});
    EXPECT_TRUE(has_digits_of(prod(tile(column, {1, 2}), 0), {3, 3}));
    const Tensor matrix = reshape(column, {2, 2});
    const OfTensor whole = [](const Tensor& x) { return prod(x); };
    for (const Tensor& x : {matrix, transpose(matrix)}) {
      EXPECT_TRUE(has_digits_of(whole(x), {3}));
      EXPECT_TRUE(has_digits_of(slope_of(whole)(x), doubles(3 / x)));
    }
  }
}

TEST(Magnitudes, ASumMayLeaveTheRangeOnItsWay) {
  for (const DType dtype : {float32, float64}) {
    const double large = std::ldexp(1, largest_exponent(dtype));
    for (const int64_t half : {2, 40, 30'000}) {
      const Tensor line = cat({full(half + 1, large, {dtype}), full(half, -large, {dtype})});
      const Tensor rows = stack({line, zeros_like(line), -line});
      const Tensor columns = contiguous(transpose(rows));
      const OfTensor sums[] = {[](const Tensor& x) { return sum(-x, 1); }, [](const Tensor& x) { return sum(-x, 0); }};
      for (const auto& [function, x] : {std::pair{sums[0], rows}, std::pair{sums[1], columns}}) {
        EXPECT_TRUE(has_digits_of(function(x), {-large, 0, large}));
        // Under `jit` the negation and the sum are fused.
        EXPECT_TRUE(same_bits(jit(function)(x), function(x)));
      }
      const OfTensor spread = [&](const Tensor& bias) { return bias * columns; };
      EXPECT_TRUE(has_digits_of(slope_of(spread)(zeros(3, {dtype})), {large, 0, -large}));
    }
  }
}

TEST(Magnitudes, AttentionAveragesLargeValues) {
  const Tensor flat = zeros({5, 3}), values = full({5, 2}, 3e38);
  kernels::for_each_isa(
      [&] { EXPECT_TRUE(has_digits_of(scaled_dot_product_attention(flat, flat, values), std::vector(10, 3e38))); });
}

TEST(Magnitudes, TheSharesOfALogsumexpAddUpToOne) {
  const OfTensor of_rows = [](const Tensor& x) { return logsumexp(x, 1); };
  for (const Tensor& x : {full({2, 4}, 3e7), full({2, 4}, -3e38), full({2, 4}, 1e17, {float64})}) {
    EXPECT_TRUE(has_digits_of(slope_of(of_rows)(x), std::vector(8, 0.25)));
  }
  const OfTensor first_share = [&](const Tensor& x) { return slope_of(of_rows, true)(x)(0, 0); };
  EXPECT_TRUE(has_digits_of(slope_of(first_share)(full({1, 2}, 1e9)), {0.25, -0.25}));
}

TEST(Magnitudes, ElementwiseSlopesKeepTheirDigits) {
  using T = const Tensor&;
  const double near_one = 1 - 2900 * 0x1p-24;
  EXPECT_TRUE(has_digits_of(slope_of(expm1)(tensor({-30.0})), {std::exp(-30)}));
  EXPECT_TRUE(has_digits_of(curvature_of(expm1)(tensor({-100.0}, {float64})), {std::exp(-100)}));
  EXPECT_TRUE(has_digits_of(slope_of(asin)(tensor({near_one})), {1 / std::sqrt(1 - near_one * near_one)}));
  EXPECT_TRUE(has_digits_of(curvature_of(acos)(tensor({1e-10})), {-1e-10}));
  EXPECT_TRUE(has_digits_of(slope_of([](T x) { return atan(x) * 1e20; })(tensor({1e25, -HUGE_VAL})), {1e-30, 0}));
  EXPECT_TRUE(has_digits_of(curvature_of(atan)(tensor({1e12, 1e-20})), {-2e-36, -2e-20}));
  EXPECT_TRUE(has_digits_of(slope_of([](T x) { return atan2(x(0), x(1)); })(zeros(2)), {0, 0}));
  EXPECT_TRUE(has_digits_of(slope_of([](T x) { return reciprocal(x) * 1e-20; })(tensor({1e-25})), {-1e30}));
  EXPECT_TRUE(has_digits_of(slope_of([](T x) { return rsqrt(x) * 1e-20; })(tensor({1e-30})), {-0.5e25}));
}

TEST(Magnitudes, GeluIsStraightFarOut) {
  kernels::for_each_isa([] {
    for (const Approximation kind : {Approximation::none, Approximation::tanh}) {
      const OfTensor activation = [&](const Tensor& x) { return gelu(x, {kind}); };
      for (const Tensor& x : {tensor({-1e30, 1e30}), tensor({-1e200, 1e200}, {float64})}) {
        EXPECT_TRUE(has_digits_of(slope_of(activation)(x), {0, 1}));
        EXPECT_TRUE(has_digits_of(curvature_of(activation)(x), {0, 0}));
      }
    }
  });
}

TEST(Magnitudes, ASureLogitKeepsItsSmallLoss) {
  const OfTensor loss = [](const Tensor& x) {
    return binary_cross_entropy_with_logits(x, tensor({0.0, 1.0}), {.reduction = Reduction::none});
  };
  const Tensor logits = tensor({-25.0, 25.0});
  EXPECT_TRUE(has_digits_of(loss(logits), {std::exp(-25), std::exp(-25)}));
  EXPECT_TRUE(has_digits_of(slope_of(loss)(logits), {std::exp(-25), -std::exp(-25)}));
}

TEST(Magnitudes, RoundingLeavesALargeNumberAlone) {
  EXPECT_TRUE(has_digits_of(round(tensor({2e37, 0.12345}), 3), {2e37, 0.123}));
}

}  // namespace
}  // namespace topcell::testing
