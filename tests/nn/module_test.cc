#include <gmock/gmock.h>

#include <cmath>
#include <sstream>
#include <thread>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using namespace nn;
using ::testing::AllOf;
using ::testing::HasSubstr;

struct Net : Module {
  Linear& hidden = add("hidden", Linear(3, 3));
  Linear& head = add("head", Linear(3, 3, {.bias = false}));
  const Tensor& count = add_buffer("count", scalar(0));
  const Tensor& gain = add_parameter("gain", ones(1));
  Tensor operator()(const Tensor& x) const { return gain * head(tanh(hidden(x))); }
};

static_assert(std::is_move_constructible_v<Net> && !std::is_copy_constructible_v<Net>);
static_assert(!std::is_copy_assignable_v<Module> && !std::is_move_assignable_v<Module>);
static_assert(!std::is_assignable_v<decltype((std::declval<Linear&>().weight)), Tensor>);
static_assert(!std::is_assignable_v<decltype(std::declval<Net&>().parameters()[0]), Tensor>);

std::string listing(const Module& module) {
  std::ostringstream out;
  for (const auto& [name, tensor] : module.state()) out << name << tensor.shape() << ' ';
  return out.str();
}

TEST(Module, NamesItsTreeAndKeepsAddressesWhenMoved) {
  Net net;
  const Linear* head = &net.head;
  Module outer;
  auto& list = outer.add("nets", ModuleList<Net>());
  const Net& moved = list.push_back(std::move(net));
  EXPECT_EQ(&moved.head, head);
  EXPECT_EQ(&*list.begin(), &moved);
  EXPECT_EQ(head->weight.name(), "nets.0.head.weight");
  EXPECT_EQ(listing(moved), "gain[1] count[] hidden.weight[3, 3] hidden.bias[3] head.weight[3, 3] ");
  EXPECT_EQ(outer.named_parameters()[1].name, "nets.0.hidden.weight");
  outer.eval();
  EXPECT_FALSE(head->is_training());
  EXPECT_THAT(error_of([&] { outer.add("nets", Net()); }), HasSubstr("already has"));
  EXPECT_THAT(error_of([&] { outer.add_buffer("a.b", ones(1)); }), HasSubstr("dot"));
  EXPECT_THAT(error_of([&] { list[1]; }), HasSubstr("out of range"));
}

TEST(Module, PrintsASummary) {
  Net net;
  net.head.set_trainable(false);
  std::ostringstream out;
  out << net;
  EXPECT_EQ(out.str(),
            "Net, gain float32[1], count int64[] (buffer)\n"
            "  hidden: Linear, weight float32[3, 3], bias float32[3]\n"
            "  head: Linear, weight float32[3, 3] (frozen)\n"
            "22 parameters, 13 trainable\n");
}

TEST(Module, ATiedWeightIsOneParameterWithTwoNames) {
  Net net, other;
  net.tie(net.hidden.weight, net.head.weight);
  EXPECT_EQ(net.hidden.weight.id(), net.head.weight.id());
  EXPECT_EQ(net.parameters().size(), 3);
  EXPECT_EQ(net.state().size(), 5);
  copy_state(net.state(), net.named_parameters(), {.strict = false});
  other.copy_from(net);
  EXPECT_TRUE(same_bits(other(ones(3)), net(ones(3))));

  const optim::SGD holds_the_old_weight(other.parameters());
  EXPECT_THAT(error_of([&] { other.tie(other.head.weight, other.hidden.weight); }), HasSubstr("held elsewhere"));
  EXPECT_THAT(error_of([&] { net.tie(net.gain, net.head.weight); }), HasSubstr("must match"));
}

TEST(Module, ConvertsInPlaceAndFreezes) {
  Net net;
  optim::SGD sgd(net.parameters(), {.lr = 1});
  net.to(float64);
  EXPECT_EQ(net.count.dtype(), int64);
  net.hidden.set_trainable(false);
  const Tensor hidden = clone(net.hidden.weight), head = clone(net.head.weight);
  Tape tape;
  sgd.step(tape.gradient(sum(net(ones(3, {float64}))), net.parameters()));
  EXPECT_TRUE(same_bits(net.hidden.weight, hidden));
  EXPECT_FALSE(same_bits(net.head.weight, head));
}

TEST(Module, CopyingListsEveryMisfitAndChangesNothing) {
  Net net;
  const NamedTensors sources{{"gain", zeros(1)}, {"head.weight", zeros(9)}, {"stray", zeros(1)}};
  EXPECT_THAT(
      error_of([&] { copy_state(net.state(), sources); }),
      AllOf(HasSubstr("head.weight is float32[9]"), HasSubstr("hidden.bias is missing"), HasSubstr("stray is extra")));
  EXPECT_TRUE(same_bits(net.gain, ones(1)));
}

TEST(State, ATargetThatRefusesWritesChangesNothing) {
  const Tensor first = zeros(2), expanded = expand(zeros(1), 2);
  EXPECT_THAT(error_of([&] { copy_state({{"a", first}, {"b", expanded}}, {{"a", ones(2)}, {"b", ones(2)}}); }),
              HasSubstr("expanded"));
  EXPECT_TRUE(same_bits(first, zeros(2)));
}

TEST(State, SourcesAreReadBeforeTargetsAreWritten) {
  const Tensor a = zeros(2), b = ones(2);
  copy_state({{"a", a}, {"b", b}}, {{"a", b}, {"b", detach(a)}});
  EXPECT_TRUE(same_bits(a, ones(2)));
  EXPECT_TRUE(same_bits(b, zeros(2)));
}

TEST(Module, CallWithIsDifferentiableAndForThisThreadOnly) {
  struct Spy : Module {
    const Tensor& w = add_parameter("w", full(1, 3.0));
    Tensor elsewhere;
    Tensor operator()(const Tensor& x) {
      std::thread([&] { elsewhere = w * x; }).join();
      return w * x;
    }
  } spy;
  Tape tape;
  const Tensor y = call_with(spy, spy.w * spy.w, full(1, 2.0));
  EXPECT_EQ(y.item<double>(), 18);
  EXPECT_EQ(spy.elsewhere.item<double>(), 6);
  EXPECT_EQ(tape.gradient(y, spy.w)[0].item<double>(), 12);
  EXPECT_THAT(error_of([&] { call_with(spy, ones(2), ones(1)); }), HasSubstr("cannot stand in"));
}

TEST(Module, PolyakAverageBlendsRealsAndCopiesIntegers) {
  Net average, source;
  source.gain.copy_from(5);
  source.count.copy_from(7);
  polyak_average(average, source, 0.75);
  EXPECT_EQ(average.gain.item<double>(), 2);
  EXPECT_EQ(average.count.item<int>(), 7);
}

TEST(Module, AveragesAComplexParameter) {
  struct Filter : Module {
    const Tensor& response = add_parameter("response", ones(1, {complex64}));
  };
  Filter average, source;
  source.response.copy_from(complex(full(1, 5.0), full(1, 8.0)));
  polyak_average(average, source, 0.75);
  EXPECT_THAT(doubles(view_as_real(average.response)), ::testing::ElementsAre(2, 2));
}

TEST(Sequential, PlacesItsOpsAtTheCallersLine) {
  const Sequential plain(Linear(2, 2), relu), by_op(Linear(2, 2), sigmoid), by_module(Linear(2, 2), Tanh());
  const Sequential by_lambda(Linear(2, 2), [](const auto& x) { return x.sum(); });
  Cell cell("lines");
  const int line = __LINE__ + 3;
  for (const Sequential* net : {&plain, &by_op, &by_module, &by_lambda}) {
    Tape tape(cell);
    tape.gradient(sum((*net)(ones({1, 2}))), net->parameters());
  }
  const std::vector<Miss> misses = cell.explain().misses;
  ASSERT_EQ(misses.size(), 4);
  EXPECT_EQ(misses[1].line, line);
  EXPECT_EQ(misses[2].line, line);
  EXPECT_EQ(misses[3].line, line - 5);
}

TEST(Layers, HavePyTorchsNamesAndShapes) {
  EXPECT_EQ(listing(Sequential(Conv1d(4, 6, 3, {.groups = 2}), relu, Embedding(5, 2))),
            "0.weight[6, 2, 3] 0.bias[6] 2.weight[5, 2] ");
  EXPECT_EQ(listing(Conv2d(2, 4, {3, 5}, {.bias = false})), "weight[4, 2, 3, 5] ");
  EXPECT_EQ(listing(ConvTranspose2d(4, 6, 3, {.groups = 2})), "weight[4, 3, 3, 3] bias[6] ");
  EXPECT_EQ(listing(Sequential(RMSNorm({2, 3}), GroupNorm(2, 4), LayerNorm(3, {.elementwise_affine = false}))),
            "0.weight[2, 3] 1.weight[4] 1.bias[4] ");
  EXPECT_EQ(listing(BatchNorm2d(2)), "weight[2] bias[2] running_mean[2] running_var[2] num_batches_tracked[] ");
  EXPECT_EQ(listing(GRUCell(2, 3)), "weight_ih[9, 2] weight_hh[9, 3] bias_ih[9] bias_hh[9] ");
  EXPECT_EQ(listing(LSTM(2, 3, {.num_layers = 2, .bias = false, .bidirectional = true})),
            "weight_ih_l0[12, 2] weight_hh_l0[12, 3] weight_ih_l0_reverse[12, 2] weight_hh_l0_reverse[12, 3] "
            "weight_ih_l1[12, 6] weight_hh_l1[12, 3] weight_ih_l1_reverse[12, 6] weight_hh_l1_reverse[12, 3] ");
  EXPECT_EQ(listing(MultiheadAttention(4, 2, {.bias = false, .kdim = 3})),
            "q_proj_weight[4, 4] k_proj_weight[4, 3] v_proj_weight[4, 4] out_proj.weight[4, 4] ");
  EXPECT_EQ(listing(TransformerEncoderLayer(4, 2, {.dim_feedforward = 8})),
            "self_attn.in_proj_weight[12, 4] self_attn.in_proj_bias[12] self_attn.out_proj.weight[4, 4] "
            "self_attn.out_proj.bias[4] linear1.weight[8, 4] linear1.bias[8] linear2.weight[4, 8] linear2.bias[4] "
            "norm1.weight[4] norm1.bias[4] norm2.weight[4] norm2.bias[4] ");
}

void expect_bound(const Tensor& tensor, double bound) {
  EXPECT_NEAR(amax(tensor).item<double>() / bound, 0.97, 0.03001);
  EXPECT_NEAR(amin(tensor).item<double>() / bound, -0.97, 0.03001);
}

TEST(Layers, StartWithinPyTorchsBounds) {
  manual_seed(1);
  const Linear linear(25, 300);
  expect_bound(linear.weight, 0.2);
  expect_bound(linear.bias, 0.2);
  expect_bound(Conv2d(8, 300, 5, {.groups = 2}).bias, 0.1);
  expect_bound(ConvTranspose2d(30, 4, 5).weight, 0.1);
  expect_bound(GRU(9, 100).gates().weight_ih, 0.1);
  const MultiheadAttention attention(24, 2);
  expect_bound(attention.in_proj_weight, 0.25);
  EXPECT_TRUE(same_bits(attention.out_proj.bias, zeros(24)));
  const Embedding embedding(100, 50, {.padding_idx = -1});
  EXPECT_NEAR(stddev(embedding.weight).item<double>(), 1, 0.05);
  EXPECT_TRUE(same_bits(embedding.weight(99), zeros(50)));
  EXPECT_TRUE(
      same_bits(Linear(2, 2, {.generator = Generator(3)}).bias, Linear(2, 2, {.generator = Generator(3)}).bias));
}

TEST(Layers, RefuseBadSizesByName) {
  EXPECT_THAT(error_of([] { Linear(-1, 2); }), HasSubstr("Linear"));
  EXPECT_THAT(error_of([] { Linear(1, 2, {.dtype = int64}); }), HasSubstr("Linear: dtype must be floating"));
  EXPECT_THAT(error_of([] { Conv2d(3, 4, 3, {.groups = 0}); }), HasSubstr("Conv2d: groups"));
  EXPECT_THAT(error_of([] { Conv1d(3, 4, {3, 3}); }), HasSubstr("Conv1d: kernel_size"));
  EXPECT_THAT(error_of([] { MultiheadAttention(5, 2); }), HasSubstr("must divide"));
  EXPECT_THAT(error_of([] { BatchNorm2d(3)(ones({2, 3})); }), HasSubstr("BatchNorm2d(float32[2, 3]): the input"));
  EXPECT_THAT(error_of([] { GRU(2, 3)(ones({4, 5, 2}), ones({1, 1, 3})); }), HasSubstr("GRU(float32[4, 5, 2])"));
  EXPECT_THAT(error_of([] { LSTM(2, 3)(ones({0, 5, 2})); }), HasSubstr("empty"));
}

TEST(Init, HasTheStatedSpread) {
  manual_seed(2);
  const Tensor w = zeros({50, 25, 4}, {float64});
  init::xavier_uniform(w, {.gain = 2});
  expect_bound(w, 2 * std::sqrt(6.0 / 300));
  init::kaiming_uniform(w, {.a = std::sqrt(5)});
  expect_bound(w, 0.1);
  init::xavier_normal(w);
  EXPECT_NEAR(stddev(w).item<double>(), std::sqrt(2.0 / 300), 0.003);
  init::kaiming_normal(w, {.mode = init::Fan::out});
  EXPECT_NEAR(stddev(w).item<double>(), 0.1, 0.004);
  for (const bool tall : {false, true}) {
    init::orthogonal(tall ? transpose(w.flatten(1)) : w, {.gain = 3});
    EXPECT_TRUE(close_to(matmul(w.flatten(1), transpose(w.flatten(1))), 9 * eye(50)));
  }
}

}  // namespace
}  // namespace topcell::testing
