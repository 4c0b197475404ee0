#include "checks.h"

namespace {

namespace nn = topcell::nn;

struct Scaled : nn::Module {
  const tc::Tensor& gain = add_parameter("gain", reals({2}));
  const tc::Tensor& shift = add_buffer("shift", reals({1}));
  nn::Linear& head = add("head", nn::Linear(1, 1, {.bias = true, .dtype = tc::float32, .generator = tc::Generator()}));

  tc::Tensor operator()(const tc::Tensor& x) const { return head(gain * x + shift); }
};

/// The sizes of all the tensors, in order.
std::vector<int64_t> sizes_in(const tc::Tensors& tensors) {
  std::vector<int64_t> sizes;
  for (const tc::Tensor& tensor : tensors) std::ranges::copy(tensor.shape(), std::back_inserter(sizes));
  return sizes;
}

void fill(const nn::Module& module, double value) {
  for (const tc::Tensor& parameter : module.parameters()) parameter.copy_from(value);
}

TEST(KeptLayers, Modules) {
  Scaled net;
  net.head.weight.copy_from(3);
  net.head.bias.copy_from(1);
  EXPECT_TRUE(holds(net(reals({2})), {16}));
  EXPECT_THAT(names_in(net.named_parameters()), ElementsAre("gain", "head.weight", "head.bias"));
  std::ostringstream out;
  out << net;
  EXPECT_THAT(out.str(), HasSubstr("head"));
  EXPECT_TRUE(holds(nn::call_with(net, {reals({1}), tc::ones({1, 1}), reals({0})}, reals({2})), {3}));

  Scaled average;
  average.copy_from(net);
  net.gain.copy_from(6);
  nn::polyak_average(average, net, 0.75);
  EXPECT_TRUE(holds(tc::tensor_named(average.state(), "gain"), {3}));

  net.tie(net.head.bias, net.gain);
  EXPECT_EQ(net.parameters().size(), 2U);
  net.eval();
  EXPECT_FALSE(net.head.is_training());
  net.train();
  net.set_trainable(false);
  net.to(tc::float64);
  EXPECT_TRUE(net.is_training() && !net.gain.is_trainable() && net.shift.dtype() == tc::float64);
}

TEST(KeptLayers, Containers) {
  nn::Sequential steps(nn::Flatten(0, -1), tc::neg, nn::ReLU());
  fill(steps.push_back(nn::Linear(2, 1)), 2);
  steps.push_back([](const tc::Tensor& x) { return x + 1; });
  EXPECT_EQ(steps.size(), 5U);
  EXPECT_THAT(names_in(steps.state()), ElementsAre("3.weight", "3.bias"));
  EXPECT_TRUE(holds(steps(tc::tensor({{-1.0, 5.0}})), {5}));

  nn::ModuleList list(2, [] { return nn::Linear(1, 1); });
  list.push_back(nn::Linear(1, 1));
  fill(list, 1);
  tc::Tensor x = list[list.size() - 1](reals({0}));
  for (auto layer = list.begin(); !(layer == list.end()); ++layer) x = (*layer)(x);
  EXPECT_TRUE(holds(x, {4}));
}

TEST(KeptLayers, WithoutTensors) {
  const tc::Tensor x = counting({1, 2, 2});
  EXPECT_TRUE(
      holds(tc::cat({nn::MaxPool2d(2)(x), nn::AvgPool2d(2)(x), nn::AdaptiveAvgPool2d({1, 1})(x)}), {3, 1.5, 1.5}));
  const tc::Tensor one = reals({1});
  EXPECT_TRUE(holds(tc::cat({nn::ReLU()(one), nn::GELU()(one), nn::SiLU()(one), nn::Sigmoid()(one), nn::Tanh()(one)}),
                    {1, 0.841345, 0.731059, 0.731059, 0.761594}));
  EXPECT_THAT(nn::Flatten()(x).shape(), ElementsAre(1, 4));
  EXPECT_TRUE(holds(nn::Dropout(1, {.generator = tc::Generator()})(one), {0}));
}

TEST(KeptLayers, EmbeddingAndConvolutions) {
  const tc::Generator own;
  const nn::Embedding table(3, 2, {.padding_idx = 1, .dtype = tc::float64, .generator = own});
  EXPECT_THAT(table.weight.shape(), ElementsAre(3, 2));
  EXPECT_TRUE(holds(table(tc::tensor({1})), {0, 0}));

  const nn::Conv1d line(1, 1, 3, {.same_padding = true, .bias = false, .dtype = tc::float32, .generator = own});
  line.weight.copy_from(1);
  EXPECT_FALSE(line.bias.defined());
  EXPECT_TRUE(holds(line(counting({1, 3})), {1, 3, 3}));
  const nn::Conv2d square(1, 1, 2, {.stride = 2, .padding = 1, .dilation = 1, .groups = 1});
  fill(square, 1);
  EXPECT_TRUE(holds(square(counting({1, 3, 3})), {1, 4, 10, 25}));

  const nn::ConvTranspose2d up(1, 1, 2,
                               {.stride = 2,
                                .padding = 0,
                                .output_padding = {0, 1},
                                .groups = 1,
                                .bias = true,
                                .dilation = 1,
                                .dtype = tc::float32,
                                .generator = own});
  up.weight.copy_from(1);
  up.bias.copy_from(2);
  EXPECT_TRUE(holds(up(tc::ones({1, 1, 1})), {3, 3, 2, 3, 3, 2}));
}

TEST(KeptLayers, Norms) {
  const tc::Tensor x = tc::tensor({{1.0, 7.0}});
  const nn::LayerNorm layer(2, {.eps = 7, .elementwise_affine = true, .bias = true, .dtype = tc::float32});
  EXPECT_TRUE(holds(layer(x), {-0.75, 0.75}));
  const nn::RMSNorm rms(2, {.eps = 0, .elementwise_affine = true, .dtype = tc::float32});
  EXPECT_TRUE(holds(rms(x), {0.2, 1.4}));
  const nn::GroupNorm group(1, 2, {.eps = 7, .affine = true, .dtype = tc::float32});
  EXPECT_TRUE(holds(group(x), {-0.75, 0.75}));
  EXPECT_TRUE(holds(layer.weight * rms.weight * group.weight + layer.bias + group.bias, {1, 1}));

  const nn::BatchNorm1d batch(
      1, {.eps = 7, .momentum = 0.5, .affine = true, .track_running_stats = true, .dtype = tc::float32});
  EXPECT_TRUE(holds(batch(x.transpose()), {-0.75, 0.75}));
  EXPECT_TRUE(holds(tc::cat({batch.weight, batch.bias, batch.running_mean, batch.running_var}), {1, 0, 2, 9.5}));
  EXPECT_TRUE(holds(batch.num_batches_tracked, {1}));
  EXPECT_TRUE(holds(nn::BatchNorm2d(1)(x.reshape({1, 1, 1, 2})), {-1, 1}));
}

// With all weights 0, each gate is a half, and a step halves the state.
TEST(KeptLayers, Recurrent) {
  const tc::Tensor one = tc::ones({1, 1});
  const nn::LSTMCell lstm_cell(1, 1);
  const nn::GRUCell gru_cell(1, 1);
  fill(lstm_cell, 0);
  fill(gru_cell, 0);
  const auto [h, c] = lstm_cell(one, {.h = one, .c = one});
  EXPECT_TRUE(holds(tc::cat({h, c, gru_cell(one, one)}), {std::tanh(0.5) / 2, 0.5, 0.5}));

  const nn::LSTM lstm(3, 2,
                      {.num_layers = 2,
                       .bias = true,
                       .batch_first = true,
                       .dropout = 0,
                       .bidirectional = true,
                       .dtype = tc::float32,
                       .generator = tc::Generator()});
  const nn::Gates& gates = lstm.gates(1, true);
  EXPECT_THAT(sizes_in({gates.weight_ih, gates.weight_hh, gates.bias_ih, gates.bias_hh}),
              ElementsAre(8, 4, 8, 2, 8, 8));
  const nn::OutputAndState<nn::LSTMState> run = lstm(tc::ones({1, 5, 3}));
  EXPECT_THAT(sizes_in({run.output, run.state.c}), ElementsAre(1, 5, 4, 4, 1, 2));

  const nn::GRU gru(1, 1);
  fill(gru, 0);
  const auto [output, state] = gru(tc::ones({2, 1}), one);
  EXPECT_TRUE(holds(tc::cat({output, state}), {0.5, 0.25, 0.25}));
}

TEST(KeptLayers, Attention) {
  const nn::MultiheadAttention self(1, 1);
  self.in_proj_weight.copy_from(tc::tensor({{0.0}, {0.0}, {1.0}}));
  self.in_proj_bias.copy_from(0);
  self.out_proj.weight.copy_from(1);
  nn::KeyValueCache cache;
  EXPECT_TRUE(holds(self(counting({3, 1}), {.is_causal = true, .cache = &cache}), {0, 0.5, 1}));
  EXPECT_TRUE(holds(cache.keys + cache.values, {0, 1, 2}));
  const nn::AttendOptions last_alone{.key_padding_mask = tc::tensor({true, false}), .attn_mask = tc::zeros({2, 2})};
  EXPECT_TRUE(holds(self(counting({2, 1}), last_alone), {1, 1}));

  const nn::MultiheadAttention cross(4, 2,
                                     {.dropout = 0,
                                      .bias = false,
                                      .kdim = 3,
                                      .vdim = 2,
                                      .batch_first = true,
                                      .dtype = tc::float32,
                                      .generator = tc::Generator()});
  EXPECT_THAT(sizes_in({cross.q_proj_weight, cross.k_proj_weight, cross.v_proj_weight}), ElementsAre(4, 4, 4, 3, 4, 2));
  EXPECT_THAT(cross(tc::ones({1, 5, 4}), tc::ones({1, 6, 3}), tc::ones({1, 6, 2})).shape(), ElementsAre(1, 5, 4));
}

TEST(KeptLayers, Transformer) {
  for (const nn::Activation activation : {nn::Activation::relu, nn::Activation::gelu}) {
    const nn::TransformerEncoderLayer layer(2, 1,
                                            {.dim_feedforward = 3,
                                             .dropout = 0,
                                             .activation = activation,
                                             .layer_norm_eps = 1e-5,
                                             .batch_first = true,
                                             .norm_first = true,
                                             .bias = true,
                                             .dtype = tc::float32,
                                             .generator = tc::Generator()});
    EXPECT_THAT(sizes_in({layer.linear1.weight, layer.norm1.weight, layer.norm2.bias}), ElementsAre(3, 2, 2, 2));
    fill(layer.self_attn, 0);
    fill(layer.linear2, 0);
    EXPECT_TRUE(holds(layer(counting({1, 2, 2})), {0, 1, 2, 3}));
  }
}

TEST(KeptLayers, Initialisers) {
  namespace init = nn::init;
  using enum init::Nonlinearity;
  EXPECT_TRUE(holds(reals({init::calculate_gain(linear), init::calculate_gain(sigmoid), init::calculate_gain(tanh),
                           init::calculate_gain(relu), init::calculate_gain(leaky_relu, 1)}),
                    {1, 1, 5 / 3.0, std::sqrt(2), 1}));
  const tc::Generator own;
  const tc::Tensor w = tc::zeros({50, 200});
  const auto has_mean_square = [&](double value) { return std::abs(tc::mean(w * w).item<double>() / value - 1) < 0.1; };
  init::uniform(w, -3, 3, {.generator = own});
  EXPECT_TRUE(has_mean_square(3));
  init::normal(w, 1, 2);
  EXPECT_TRUE(has_mean_square(5));
  init::xavier_uniform(w);
  EXPECT_TRUE(has_mean_square(2 / 250.0));
  init::xavier_normal(w, {.gain = 2, .generator = own});
  EXPECT_TRUE(has_mean_square(8 / 250.0));
  init::kaiming_uniform(w, {.a = 1, .mode = init::Fan::in, .nonlinearity = leaky_relu, .generator = own});
  EXPECT_TRUE(has_mean_square(1 / 200.0));
  init::kaiming_normal(w, {.mode = init::Fan::out});
  EXPECT_TRUE(has_mean_square(2 / 50.0));
  init::orthogonal(w);
  EXPECT_TRUE(tc::allclose(tc::matmul(w, w.transpose()), tc::eye(50), {.atol = 1e-5}));
}

TEST(KeptLayers, ASplitFromTheSharedGenerator) {
  const auto split = [] { return tc::randperm(20, {.generator = tc::shared_generator()}); };
  tc::manual_seed(4);
  const tc::Tensor first = split();
  tc::manual_seed(4);
  tc::rand(1);
  EXPECT_TRUE(tc::equal(split(), first));
}

TEST(KeptLayers, Batches) {
  nn::Sampler sampler(
      9, {.batch_size = 4, .shuffle = false, .drop_last = true, .seed = 1, .shard = {.index = 1, .count = 2}});
  EXPECT_EQ(sampler.size(), 2);
  EXPECT_THAT(sampler.next(), testing::Optional(ElementsAre(2, 3)));
  sampler.set_epoch(4);
  EXPECT_EQ(sampler.epoch(), 4);
  EXPECT_THAT(names_in(sampler.state()), ElementsAre("seed", "epoch", "position"));

  tc::Tensors sums;
  for (const auto& [x, y] : nn::Loader({counting(3), counting(3)}, {.batch_size = 2})) sums.push_back(tc::sum(x + y));
  EXPECT_TRUE(holds(tc::stack(sums), {2, 4}));
  nn::Loader sizes(3, [](const tc::Ints& rows) { return rows.size(); }, {.batch_size = 2});
  std::vector<size_t> seen;
  for (auto batch = sizes.begin(); !(batch == sizes.end()); ++batch) seen.push_back(*batch);
  EXPECT_THAT(seen, ElementsAre(2, 1));

  const tc::Tensors sequences{reals({1, 2}), reals({3})};
  EXPECT_TRUE(holds(nn::pad_sequence(sequences, {.batch_first = true, .padding_value = 9}), {1, 2, 3, 9}));
  EXPECT_TRUE(holds(nn::padding_mask(sequences), {0, 0, 0, 1}));
}

}  // namespace
