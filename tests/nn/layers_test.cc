#include <cmath>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using namespace nn;

/// In float64, with no parameter left at 0 or 1.
template <class Layer>
Layer scrambled(Layer layer) {
  layer.to(float64);
  Draw draw(7);
  for (const Tensor& parameter : layer.parameters()) parameter.copy_from(draw.reals(parameter.shape()));
  return layer;
}

TEST(Layers, PassTheirOptionsToTheirOps) {
  const Tensor x = Draw().reals({2, 4, 7, 6});
  const auto conv = scrambled(Conv2d(4, 6, 3, {.stride = 2, .padding = {1, 3}, .dilation = {2, 1}, .groups = 2}));
  EXPECT_TRUE(same_bits(conv(x), conv2d(x, conv.weight, conv.bias, {2, {1, 3}, {2, 1}, 2})));
  const auto line = scrambled(Conv1d(7, 2, 2, {.same_padding = true}));
  EXPECT_TRUE(same_bits(line(x(0)), conv1d(x(0), line.weight, line.bias, {.same_padding = true})));
  const auto up = scrambled(ConvTranspose2d(4, 2, 3, {.stride = 3, .padding = 1, .output_padding = 2, .dilation = 4}));
  EXPECT_TRUE(same_bits(up(x), conv_transpose2d(x, up.weight, up.bias, {3, 1, 2, 1, 4})));
  const auto layer = scrambled(LayerNorm({7, 6}, {.eps = 0.5}));
  EXPECT_TRUE(same_bits(layer(x), layer_norm(x, {7, 6}, layer.weight, layer.bias, {0.5})));
  const auto rms = scrambled(RMSNorm(6, {.eps = 0.5}));
  EXPECT_TRUE(same_bits(rms(x), rms_norm(x, 6, rms.weight, {0.5})));
  const auto group = scrambled(GroupNorm(2, 4, {.eps = 0.5}));
  EXPECT_TRUE(same_bits(group(x), group_norm(x, 2, group.weight, group.bias, {0.5})));
  const Sequential pools{MaxPool2d(2, {.stride = 1}), GELU(), AvgPool2d(2), AdaptiveAvgPool2d({2, 1}), Flatten()};
  EXPECT_TRUE(same_bits(pools(x), flatten(adaptive_avg_pool2d(avg_pool2d(gelu(max_pool2d(x, 2, {1})), 2), {2, 1}), 1)));
}

TEST(Layers, BatchNormAndDropoutFollowTheMode) {
  const Tensor x = Draw().reals({50, 3});
  BatchNorm1d norm(3, {.eps = 0.1, .momentum = 0.25, .dtype = float64});
  {
    Tape tape;
    EXPECT_TRUE(close_to(norm(x), (x - mean(x, 0)) / sqrt(var(x, 0, {.correction = 0}) + 0.1)));
    EXPECT_FALSE(tape.tracks(norm.running_mean));
  }
  norm.eval();
  EXPECT_TRUE(close_to(norm(x), (x - 0.25 * mean(x, 0)) / sqrt(0.75 + 0.25 * var(x, 0) + 0.1)));
  EXPECT_EQ(norm.num_batches_tracked.item<int>(), 1);

  Dropout drop(0.3, {Generator(4)});
  EXPECT_TRUE(same_bits(drop(x), dropout(x, 0.3, {.generator = Generator(4)})));
  drop.eval();
  EXPECT_TRUE(same_bits(drop(x), x));
}

LSTMState plain_step(const Gates& w, const Tensor& x, const LSTMState& s) {
  const int gates = s.c.defined() ? 4 : 3;
  const Tensors a = chunk(linear(x, w.weight_ih, w.bias_ih), gates, -1);
  const Tensors b = chunk(linear(s.h, w.weight_hh, w.bias_hh), gates, -1);
  const Tensor first = sigmoid(a[0] + b[0]), second = sigmoid(a[1] + b[1]);
  if (gates == 3) return {(1 - second) * tanh(a[2] + first * b[2]) + second * s.h};
  const Tensor c = second * s.c + first * tanh(a[2] + b[2]);
  return {sigmoid(a[3] + b[3]) * tanh(c), c};
}

TEST(Recurrent, CellsFollowTheirFormulas) {
  Draw draw;
  const Tensor x = draw.reals({5, 2}), h = draw.reals({5, 3}), c = draw.reals({5, 3});
  const auto lstm = scrambled(LSTMCell(2, 3));
  EXPECT_TRUE(close_to(lstm(x, {h, c}).h, plain_step(lstm, x, {h, c}).h));
  EXPECT_TRUE(close_to(lstm(x(0)).c, plain_step(lstm, x, {0 * h, 0 * c}).c(0)));
  const auto gru = scrambled(GRUCell(2, 3));
  EXPECT_TRUE(close_to(gru(x, h), plain_step(gru, x, {h}).h));
}

/// Two bidirectional layers over [batch, 4, features]. It gives the output and the last `h`.
Tensors plain_layers(const Recurrent& net, Tensor x, const LSTMState& start) {
  Tensors last;
  for (int layer = 0; layer < 2; ++layer) {
    Tensors sides;
    for (const bool reverse : {false, true}) {
      const int i = 2 * layer + reverse;
      LSTMState state{start.h(i), start.c.defined() ? start.c(i) : Tensor()};
      Tensors steps;
      for (const Tensor& step : unbind(reverse ? flip(x, 1) : x, 1)) {
        state = plain_step(net.gates(layer, reverse), step, state);
        steps.push_back(state.h);
      }
      sides.push_back(reverse ? flip(stack(steps, 1), 1) : stack(steps, 1));
      last.push_back(state.h);
    }
    x = cat(sides, 2);
  }
  return {x, stack(last)};
}

TEST(Recurrent, LayersEqualLoopsOfSteps) {
  Draw draw;
  const Tensor x = draw.reals({5, 4, 2}), h = draw.reals({4, 5, 3}), c = draw.reals({4, 5, 3});
  const RecurrentOptions options{.num_layers = 2, .batch_first = true, .dropout = 0.5, .bidirectional = true};
  auto lstm = scrambled(LSTM(2, 3, options));
  const Tensors expected = plain_layers(lstm, x, {h, c});
  EXPECT_FALSE(close_to(lstm(x, {h, c}).output, expected[0]));
  lstm.eval();
  const auto [output, state] = lstm(x, {h, c});
  EXPECT_TRUE(close_to(output, expected[0]));
  EXPECT_TRUE(close_to(state.h, expected[1]));
  EXPECT_TRUE(close_to(lstm(x(1)).state.c, lstm(x).state.c(Slice(), 1)));

  auto gru = scrambled(GRU(2, 3, options));
  gru.eval();
  EXPECT_TRUE(close_to(gru(x, h).output, plain_layers(gru, x, {h})[0]));
  EXPECT_TRUE(close_to(gru(x, h).state, plain_layers(gru, x, {h})[1]));
}

/// Two heads of width 3, on [batch, time, 6]. `bias(head)` is added to the scores.
Tensor plain_attention(const MultiheadAttention& layer, const Tensor& query, const Tensor& memory,
                       const std::function<Tensor(int)>& bias) {
  const Tensors w = chunk(layer.in_proj_weight, 6), b = chunk(layer.in_proj_bias, 6);
  Tensors heads;
  for (int i = 0; i < 2; ++i) {
    const Tensor scores = matmul(linear(query, w[i], b[i]), transpose(linear(memory, w[2 + i], b[2 + i])));
    heads.push_back(matmul(softmax(scores / std::sqrt(3) + bias(i), -1), linear(memory, w[4 + i], b[4 + i])));
  }
  return layer.out_proj(cat(heads, -1));
}

TEST(Attention, EqualsPlainHeadsUnderMasksAndLayouts) {
  Draw draw;
  const Tensor x = draw.reals({2, 4, 6}), memory = draw.reals({2, 5, 6}), added = draw.reals({4, 4, 5});
  const Tensor padding = padding_mask({ones(5), ones(3)});
  const auto layer = scrambled(MultiheadAttention(6, 2, {.batch_first = true}));
  const Tensor expected = plain_attention(layer, x, memory, [&](int head) {
    return masked_fill(added(Slice(head, {}, 2)), padding.unsqueeze(1), -INFINITY);
  });
  EXPECT_TRUE(close_to(layer(x, memory, memory, {padding, added}), expected));
  EXPECT_TRUE(close_to(layer(x(1), memory(1), memory(1), {padding(1), added(Slice(2))}), expected(1)));
  const auto time_first = scrambled(MultiheadAttention(6, 2));
  const Tensor swapped = memory.transpose(0, 1);
  EXPECT_TRUE(close_to(time_first(x.transpose(0, 1), swapped, swapped, {padding, added}), expected.transpose(0, 1)));
}

TEST(Attention, DecodingWithACacheEqualsOneCausalPass) {
  const Tensor x = Draw().reals({2, 6, 6});
  const auto layer = scrambled(MultiheadAttention(6, 2, {.batch_first = true}));
  const Tensor expected = plain_attention(layer, x, x, [](int) { return triu(full({6, 6}, -INFINITY), 1); });
  EXPECT_TRUE(close_to(layer(x, {.is_causal = true}), expected));
  KeyValueCache cache;
  Tensors pieces;
  for (const Tensor& piece : split(x, {2, 1, 3}, 1))
    pieces.push_back(layer(piece, {.is_causal = true, .cache = &cache}));
  EXPECT_TRUE(close_to(cat(pieces, 1), expected));
}

TEST(Attention, AnEncoderLayerNormsBeforeOrAfter) {
  const Tensor x = Draw().reals({3, 2, 6});
  const auto post = scrambled(TransformerEncoderLayer(6, 2, {.dim_feedforward = 5, .dropout = 0}));
  const Tensor a = post.norm1(x + post.self_attn(x));
  EXPECT_TRUE(close_to(post(x), post.norm2(a + post.linear2(relu(post.linear1(a))))));
  auto pre = scrambled(
      TransformerEncoderLayer(6, 2, {.dim_feedforward = 5, .activation = Activation::gelu, .norm_first = true}));
  pre.eval();
  const Tensor b = x + pre.self_attn(pre.norm1(x));
  EXPECT_TRUE(close_to(pre(x), b + pre.linear2(gelu(pre.linear1(pre.norm2(b))))));
}

TEST(Layers, OneGraphServesEveryBatchSize) {
  const auto encoder = scrambled(TransformerEncoderLayer(6, 2, {.dim_feedforward = 5, .dropout = 0}));
  const auto lstm = scrambled(LSTM(6, 3));
  const auto norm = scrambled(BatchNorm1d(3));
  const auto model = [&](const Tensor& x, const Tensor& padding) {
    return sum(sin(norm(lstm(encoder(x, {.key_padding_mask = padding, .is_causal = true})).output(-1))));
  };
  auto traced = jit(model);
  traced.set_inputs({Spec(float64, {4, unknown, 6}), Spec(boolean, {unknown, 4})});
  const Tensors parameters = join(encoder.parameters(), lstm.parameters());
  auto step = value_and_grad(model, parameters);
  for (const int64_t batch : {5, 7, 3, 9}) {
    const Tensor x = Draw().reals({4, batch, 6}), padding = zeros({batch, 4}, {boolean});
    const auto [loss, gradients] = step(x, padding);
    Tape tape;
    const Tensor traced_loss = traced(x, padding);
    EXPECT_TRUE(close_to(traced_loss, loss));
    EXPECT_TRUE(close_to(tape.gradient(traced_loss, parameters)[0], gradients[0]));
  }
  EXPECT_EQ(traced.traces(), 1);
  EXPECT_EQ(step.cell().stats().reused, 2);
  EXPECT_EQ(norm.num_batches_tracked.item<int>(), 8);
}

}  // namespace
}  // namespace topcell::testing
