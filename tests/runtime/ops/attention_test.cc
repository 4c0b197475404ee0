#include "tests/kernels/each_isa.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using AttentionOf = std::function<Tensor(const Tensors&)>;

/// By its definition. Every query must see a key.
Tensor attention_by_parts(const Tensors& x, const AttentionOptions& options) {
  const Tensor& mask = options.attn_mask;
  Tensor scores = matmul(x[0], transpose(x[1])) / std::sqrt(static_cast<double>(x[0].size(-1)));
  if (mask.defined()) scores = mask.dtype() == boolean ? where(mask, scores, -HUGE_VAL) : scores + mask;
  if (options.is_causal) scores = where(tril(ones({x[0].size(-2), x[1].size(-2)}, {boolean})), scores, -HUGE_VAL);
  const Tensor weights = softmax(scores, -1);
  return matmul(options.dropout_p ? dropout(weights, *options.dropout_p, {.generator = options.generator}) : weights,
                x[2]);
}

Tensors attention_with_gradients(const AttentionOf& attention, const Tensors& x, bool differentiable) {
  Tape tape;
  tape.watch(x);
  const Tensor y = attention(x);
  const GradientOptions options{.seeds = Draw(5).reals(y.shape()), .differentiable = differentiable};
  return join(y, tape.gradient(y, x, options).values());
}

void expect_same_attention(const AttentionOf& actual, const AttentionOf& expected, const Tensors& x) {
  const Tensors wanted = attention_with_gradients(expected, x, false);
  const auto check = [&](bool differentiable) {
    const Tensors given = attention_with_gradients(actual, x, differentiable);
    for (size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(close_to(given[i], wanted[i])) << "tensor " << i;
  };
  kernels::for_each_isa([&] { check(false); });
  check(true);
}

TEST(TiledAttention, MatchesItsDefinitionUnderEachMaskAndDropout) {
  Draw draw;
  const Tensors heads{draw.reals({2, 3, 37, 3}), draw.reals({2, 1, 21, 3}), draw.reals({3, 21, 2})};
  const Ints shapes[] = {{}, {21}, {37, 1}, {37, 21}, {2, 1, 1, 21}, {3, 37, 21}, {2, 3, 37, 21}};
  int turn = 0;
  for (const Ints& shape : shapes) {
    const Tensor flags = draw.flags(shape);
    const Tensor seen = shape.empty() || flags.size(-1) == 1 ? ones_like(flags) : where(arange(21) == 0, true, flags);
    for (const bool is_additive : {false, true}) {
      SCOPED_TRACE(turn);
      const auto options = [&, kind = turn++ % 3](const Tensors& x) {
        AttentionOptions made{.attn_mask = is_additive ? where(seen, x[3], -HUGE_VAL) : seen, .is_causal = kind != 0};
        if (kind != 1) made.dropout_p = 0.3;
        made.generator = Generator(7);
        return made;
      };
      expect_same_attention(
          [&](const Tensors& x) { return scaled_dot_product_attention(x[0], x[1], x[2], options(x)); },
          [&](const Tensors& x) { return attention_by_parts(x, options(x)); },
          is_additive ? join(heads, draw.reals(shape)) : heads);
    }
  }
}

TEST(TiledAttention, GroupsOfHeadsShareAKeyAndAValue) {
  Draw draw;
  const Tensors x{draw.reals({2, 6, 5, 3}), draw.reals({2, 2, 7, 3}), draw.reals({3, 7, 2})};
  expect_same_attention(
      [](const Tensors& x) {
        return scaled_dot_product_attention(x[0], x[1], x[2],
                                            {.dropout_p = 0.5, .generator = Generator(1), .enable_gqa = true});
      },
      [](const Tensors& x) {
        const Tensor key = index_select(x[1], 1, tensor({0, 0, 0, 1, 1, 1}));
        const Tensor value = index_select(x[2], 0, tensor({0, 0, 1, 1, 2, 2}));
        return attention_by_parts({x[0], key, value}, {.dropout_p = 0.5, .generator = Generator(1)});
      },
      x);
  EXPECT_THAT(error_of([&] { scaled_dot_product_attention(x[2], x[1], x[1], {.enable_gqa = true}); }),
              ::testing::HasSubstr("2 does not divide 3"));
}

TEST(TiledAttention, AQueryThatSeesNothingMayHoldAnything) {
  const Tensor key = parameter(Draw().reals({3, 2}));
  const auto gradient = [&](double hidden) {
    Tape tape;
    const Tensor query = tensor({{1.0, 2.0}, {hidden, 1.0}}, {float64});
    const Tensor y = scaled_dot_product_attention(query, key, key, {.attn_mask = tensor({{true}, {false}})});
    return tape.gradient(sum(y), key)[0];
  };
  EXPECT_TRUE(close_to(gradient(NAN), gradient(0)));
}

TEST(TiledAttention, DropoutIsTheSameCachedAndRecomputed) {
  CheckedCell cell;
  const Tensor bias = parameter(cell.draw.reals({2, 1, 1}));
  for (const int64_t length : {5, 5, 9, 40, 3}) {
    const Tensor x = cell.draw.reals({2, length, 4});
    const auto attention = [&](const Tensor& h) {
      const Tensor q = matmul(h, cell.weight);
      return scaled_dot_product_attention(q, q, q, {.attn_mask = bias, .dropout_p = 0.5, .generator = Generator(3)});
    };
    cell.step(x, {cell.weight, bias}, [&] { return attention(x); });
    const Tensor plain = cell.gradients[0];
    cell.step(x, {cell.weight, bias}, [&] { return checkpoint(attention, x); });
    EXPECT_TRUE(same_bits(cell.gradients[0], plain));
  }
}

TEST(TiledAttention, NeverHoldsAllTheWeights) {
  const Tensor x = parameter(ones({32, 256, 1})), mask = parameter(zeros({256}));
  const int threads = thread_count();
  set_thread_count(1);
  release_pool();
  const int64_t before = pool_bytes();
  Tape tape;
  tape.gradient(sum(scaled_dot_product_attention(x, x, x, {.attn_mask = mask, .dropout_p = 0.1})), {x, mask});
  EXPECT_LT(pool_bytes() - before, 32 * 256 * 256);
  set_thread_count(threads);
}

}  // namespace
}  // namespace topcell::testing
