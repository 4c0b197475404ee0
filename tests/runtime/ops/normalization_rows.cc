#include "runtime/ops/moments.h"
#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

Tensor unit_rms(const Tensor& x, const Ints& dims) { return x / sqrt(mean(x * x, dims, true) + 0.5); }
Tensor standard(const Tensor& x, const Ints& dims) { return unit_rms(x - mean(x, dims, true), dims); }
Tensor affine(const Tensor& normal, In x) { return normal * unsqueeze(x[1], 1) + unsqueeze(x[2], 1); }
Tensors rows(Draw& d, int64_t n, int64_t m) { return {d.reals({n, m, 3}), d.reals({3}), d.reals({3})}; }
Tensors channels(Draw& d, int64_t n, int64_t m) { return {d.reals({n, 4, m + 2}), d.reals({4}), d.reals({4})}; }

Tensors heads(Draw& d, int64_t n, int64_t m) {
  return {d.reals({2, n, 4}), d.reals({m, 4}), d.reals({1, m, 3}), d.reals({n, m})};
}

Tensor attended(In x, const Tensor& factors) {
  const Tensor weights = exp(matmul(x[0], transpose(x[1])) / 2) * factors;
  return matmul(weights / sum(weights, -1, true), x[2]);
}

const bool added_normalizations = add_rows({
    {"layer_norm", rows, [](In x) { return layer_norm(x[0], 3, x[1], x[2], {0.5}); },
     [](In x) { return standard(x[0], -1) * x[1] + x[2]; }},
    {"rms_norm", rows, [](In x) { return rms_norm(x[0], 3, x[1], {0.5}); },
     [](In x) { return unit_rms(x[0], -1) * x[1]; }},
    {"group_norm", channels, [](In x) { return group_norm(x[0], 2, x[1], x[2], {0.5}); },
     [](In x) {
       return affine(standard(x[0].reshape({x[0].size(0), 2, 2 * x[0].size(2)}), 2).reshape(x[0].shape()), x);
     }},
    {"batch_norm", channels, [](In x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true, .eps = 0.5}); },
     [](In x) { return affine(standard(x[0], {0, 2}), x); }},
    {"batch_norm_of_rows", rows,
     [](In x) {
       return batch_norm(cat({x[0], -x[0] * x[0]}).flatten(0, 1), {}, {}, x[1], x[2], {.training = true, .eps = 0.5});
     },
     [](In x) { return standard(cat({x[0], -x[0] * x[0]}).flatten(0, 1), 0) * x[1] + x[2]; }},
    {"standardize", channels,
     [](In x) -> Tensors {
       const op::Standardized lines = op::standardize(x[0], {0b100}, true, scalar(0.5));
       return {lines.normal, lines.deviation, lines.mean, lines.variance};
     },
     [](In x) -> Tensors {
       const Tensor centre = mean(x[0], 2, true), variance = mean(square(x[0] - centre), 2, true);
       return {standard(x[0], 2), sqrt(variance + 0.5), centre, variance};
     }},
    {"causal_attention", heads,
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true}); },
     [](In x) { return attended(x, tabulate(x[3].shape(), [](const Ints& i) { return i[1] <= i[0] ? 1 : 0; })); }},
    {"masked_attention", heads,
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.attn_mask = x[3]}); },
     [](In x) { return attended(x, exp(x[3])); }},
    {"grouped_attention",
     [](Draw& d, int64_t n, int64_t m) -> Tensors {
       return {d.reals({4, n, 4}), d.reals({2, m, 4}), d.reals({1, m, 3}), d.reals({4, 1, m})};
     },
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.attn_mask = x[3], .enable_gqa = true}); },
     [](In x) { return attended({x[0], index_select(x[1], 0, tensor({0, 0, 1, 1})), x[2]}, exp(x[3])); }},
});

TEST(BatchNorm, TrainingMovesTheRunningStatisticsUnlessTheBatchIsEmpty) {
  const Tensor running_mean = buffer(zeros({1}));
  const Tensor running_var = buffer(ones({1}));
  for (const Tensor& batch : {tensor({{1.0}, {3.0}}), zeros({0, 1})}) {
    Tape tape;
    tape.watch(batch);
    batch_norm(batch, running_mean, running_var, {}, {}, {.training = true, .momentum = 0.5});
    EXPECT_EQ(running_mean.item<double>(), 1);
    EXPECT_EQ(running_var.item<double>(), 1.5);
  }
}

TEST(Attention, AFullyMaskedQueryGivesZeros) {
  const Tensor x = ones({2, 1});
  const Tensor y = scaled_dot_product_attention(x, x, x, {.attn_mask = tensor({{false}, {true}})});
  EXPECT_TRUE(same_bits(y, tensor({{0.0}, {1.0}})));
}

TEST(Attention, KeepsItsGradientWhenEveryScoreIsLarge) {
  // Two keys score 2^20 each, so each value gets exactly half of the gradient.
  const Tensor query = full({1, 1}, 1024.0);
  const Tensor value = parameter(tensor({{1.0}, {3.0}}));
  Tape tape;
  const Tensor y = scaled_dot_product_attention(query, full({2, 1}, 1024.0), value);
  EXPECT_TRUE(close_to(tape.gradient(sum(y), value)[0], full({2, 1}, 0.5), 1e-6));
}

TEST(Attention, KeepsTheLayoutOfInterleavedHeads) {
  const Tensor x = Draw().reals({2, 5, 3, 4}).transpose(1, 2);
  const Tensor y = scaled_dot_product_attention(x, x, x);
  EXPECT_TRUE(y.transpose(1, 2).is_contiguous());
  EXPECT_TRUE(same_bits(y, scaled_dot_product_attention(clone(x), x, x)));
}

}  // namespace
}  // namespace topcell::testing
