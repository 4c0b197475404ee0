#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

/// One weight, and what the naive formulas keep for it.
struct Naive {
  double w, m = 0, v = 0, velocity = 0;
};

void naive_step(Naive& s, double g, int t, const SGDOptions& o) {
  g += o.weight_decay * s.w;
  if (o.momentum != 0) {
    s.velocity = t == 1 ? g : o.momentum * s.velocity + (1 - o.dampening) * g;
    g = o.nesterov ? g + o.momentum * s.velocity : s.velocity;
  }
  s.w -= o.lr * g;
}

void naive_step(Naive& s, double g, int t, const AdamOptions& o) {
  g += o.weight_decay * s.w;
  s.m = o.betas[0] * s.m + (1 - o.betas[0]) * g;
  s.v = o.betas[1] * s.v + (1 - o.betas[1]) * g * g;
  s.w -= o.lr * s.m / (1 - std::pow(o.betas[0], t)) / (std::sqrt(s.v / (1 - std::pow(o.betas[1], t))) + o.eps);
}

void naive_step(Naive& s, double g, int t, const AdamWOptions& o) {
  s.w *= 1 - o.lr * o.weight_decay;
  naive_step(s, g, t, AdamOptions{o.lr, o.betas, o.eps, 0});
}

void naive_step(Naive& s, double g, int /*t*/, const RMSpropOptions& o) {
  g += o.weight_decay * s.w;
  s.v = o.alpha * s.v + (1 - o.alpha) * g * g;
  if (o.centered) s.m = o.alpha * s.m + (1 - o.alpha) * g;
  s.velocity = o.momentum * s.velocity + g / (std::sqrt(s.v - s.m * s.m) + o.eps);
  s.w -= o.lr * s.velocity;
}

template <class Options>
void expect_formula(const Options& options) {
  for (const DType dtype : {float32, float64}) {
    for (const bool strided : {false, true}) {
      Draw draw;
      const auto matrix = [&] {
        return strided ? transpose(draw.reals({7, 3}, -1, 1, dtype)) : draw.reals({3, 7}, -1, 1, dtype);
      };
      const Tensor w = parameter(matrix());
      optim::FirstOrder<Options> optimizer(w, options);
      std::vector<Naive> naive;
      for (const double value : doubles(w)) naive.push_back({value});
      for (int t = 1; t <= 5; ++t) {
        const Tensor g = matrix();
        optimizer.step(Gradients(w, g));
        for (size_t i = 0; i < naive.size(); ++i) naive_step(naive[i], doubles(g)[i], t, options);
      }
      const Tensor expected = tabulate({3, 7}, [&](const Ints& i) { return naive[i[0] * 7 + i[1]].w; });
      EXPECT_TRUE(close_to(w, expected, dtype == float32 ? 1e-5 : 1e-12));
    }
  }
}

TEST(Optimizers, FollowPyTorchsFormulas) {
  expect_formula(SGDOptions{.lr = 0.1});
  expect_formula(SGDOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.05});
  expect_formula(SGDOptions{.lr = 0.1, .momentum = 0.8, .nesterov = true});
  expect_formula(AdamOptions{});
  expect_formula(AdamOptions{.lr = 0.1, .betas = {0.8, 0.9}, .eps = 1e-2, .weight_decay = 0.3});
  expect_formula(AdamWOptions{.lr = 0.1});
  expect_formula(RMSpropOptions{});
  expect_formula(RMSpropOptions{.alpha = 0.9, .eps = 1e-3, .weight_decay = 0.1, .momentum = 0.5, .centered = true});
}

NamedTensors snapshot(NamedTensors state) {
  for (NamedTensor& entry : state) entry.tensor = clone(entry.tensor);
  return state;
}

struct TwoWeights : ::testing::Test {
  Gradients gradients_of_both(const Tensors& wrt) const {
    Tape tape;
    return tape.gradient(sum(a * a) + sum(b * 3), wrt);
  }

  Tensor a = parameter(tensor({1.0, 2.0}), "a");
  Tensor b = parameter(tensor({3.0, 4.0, 5.0}), "b");
};

TEST_F(TwoWeights, StepMatchesByIdentityAndIgnoresExtraEntries) {
  const Tensor extra = parameter(ones(2));
  optim::SGD sgd({a, b, a}, {.lr = 0.5});
  sgd.step(gradients_of_both({b, extra, a}));
  EXPECT_TRUE(close_to(a, zeros(2)));
  EXPECT_TRUE(close_to(b, tensor({1.5, 2.5, 3.5})));
  EXPECT_TRUE(close_to(extra, ones(2)));
}

TEST_F(TwoWeights, AdamWLeavesABranchThatWasNotTakenAlone) {
  optim::AdamW adamw({a, b}, {.lr = 0.1, .weight_decay = 0.5});
  adamw.step(gradients_of_both({a, b}));
  const Tensor a_before = clone(a), b_before = clone(b);
  const NamedTensors before = snapshot(adamw.state());
  Tape tape;
  adamw.step(tape.gradient(sum(a * a), {a, b}));
  EXPECT_FALSE(same_bits(a, a_before));
  EXPECT_TRUE(same_bits(b, b_before));
  const NamedTensors after = adamw.state();
  for (size_t i = 0; i < after.size(); ++i) {
    EXPECT_EQ(bool(same_bits(after[i].tensor, before[i].tensor)), !after[i].name.starts_with("[a].")) << after[i].name;
  }
}

TEST_F(TwoWeights, AFrozenParameterIsSkippedAndNeedNotBeAskedFor) {
  optim::AdamW adamw({a, b});
  const Gradients taken_before = gradients_of_both({a, b});
  b.set_trainable(false);
  adamw.step(taken_before);
  adamw.step(gradients_of_both(a));
  EXPECT_TRUE(same_bits(b, tensor({3.0, 4.0, 5.0})));
}

TEST_F(TwoWeights, AStepThatThrowsUpdatesNothing) {
  optim::Adam adam({a, b});
  EXPECT_THAT(error_of([&] { adam.step(gradients_of_both(a)); }), HasSubstr("Adam: the gradient of parameter b"));
  EXPECT_THAT(error_of([&] { adam.step(Gradients({a, b}, {ones(2), ones(2)})); }), HasSubstr("must be float32[3]"));
  EXPECT_THAT(error_of([&] { adam.step(Gradients({a, b}, {ones(2), ones(3, {float64})})); }), HasSubstr("float64[3]"));
  const Tensor expanded = parameter(expand(ones(1), 3));
  adam.add_group(expanded, {});
  EXPECT_THAT(error_of([&] { adam.step(Gradients({a, b, expanded}, {ones(2), ones(3), ones(3)})); }),
              HasSubstr("expanded"));
  EXPECT_TRUE(same_bits(a, tensor({1.0, 2.0})));
  for (const auto& [name, value] : adam.state()) {
    EXPECT_TRUE(name.starts_with("lr") || same_bits(value, zeros_like(value))) << name;
  }
}

TEST_F(TwoWeights, GroupsHaveTheirOwnOptionsAndRates) {
  optim::SGD sgd(a, {.lr = 0.25});
  sgd.add_group(b, {.lr = 9, .weight_decay = 1});
  sgd.set_lr(1, 0.5);
  sgd.step(gradients_of_both(sgd.parameters()));
  EXPECT_TRUE(close_to(a, tensor({0.5, 1.0})));
  EXPECT_TRUE(close_to(b, tensor({0.0, 0.5, 1.0})));
  sgd.set_lr(2);
  EXPECT_EQ(sgd.lr(0), 2);
  EXPECT_EQ(sgd.lr(1), 2);
  EXPECT_THAT(error_of([&] { sgd.add_group(a, {}); }), HasSubstr("parameter a is already in group 0"));
  EXPECT_THAT(error_of([&] { sgd.lr(2); }), HasSubstr("no group 2"));
}

/// `add` gives an optimizer with `first` a group, which must train as an optimizer with `expected` does.
template <class Options>
void expect_group(const Options& first, const auto& add, const Options& expected) {
  const Tensors weights{parameter(ones(2)), parameter(ones(2)), parameter(ones(2))};
  optim::FirstOrder<Options> grouped(weights[0], first), alone(weights[2], expected);
  add(grouped, weights[1]);
  for (const double slope : {1.0, -3.0, 0.5}) {
    const Gradients gradients(weights, {full(2, slope), full(2, slope), full(2, slope)});
    grouped.step(gradients);
    alone.step(gradients);
  }
  EXPECT_TRUE(same_bits(weights[1], weights[2]));
}

TEST(Groups, InheritEveryOptionThatTheyDoNotName) {
  const auto name_nothing = [](auto& optimizer, const Tensor& w) { optimizer.add_group(w, {}); };
  const auto expect_inherited = [&](const auto& options) { expect_group(options, name_nothing, options); };
  expect_inherited(SGDOptions{0.1, 0.9, 0.2, 0.3});
  expect_inherited(SGDOptions{.momentum = 0.5, .nesterov = true});
  expect_inherited(AdamOptions{0.1, {0.8, 0.7}, 0.01, 0.3});
  expect_inherited(AdamWOptions{0.1, {0.8, 0.7}, 0.01, 0.3});
  expect_inherited(RMSpropOptions{0.1, 0.8, 0.01, 0.3, 0.5, true});
}

TEST(Groups, KeepWhatTheyNameThoughItIsTheDefault) {
  expect_group(
      SGDOptions{0.1, 0.9, 0, 0.3, true},
      [](optim::SGD& sgd, const Tensor& w) { sgd.add_group(w, {1e-3, 0.5, 0.25, 0, false}); },
      SGDOptions{1e-3, 0.5, 0.25, 0, false});
  expect_group(
      AdamWOptions{0.1, {0.8, 0.7}, 0.01, 0.3},
      [](optim::AdamW& adamw, const Tensor& w) { adamw.add_group(w, {1e-3, {0.9, 0.999}, 1e-8, 0}); },
      AdamWOptions{.weight_decay = 0});
  expect_group(
      RMSpropOptions{0.1, 0.8, 0.01, 0.3, 0.5, true},
      [](optim::RMSprop& rmsprop, const Tensor& w) { rmsprop.add_group(w, {1e-2, 0.99, 1e-8, 0, 0, false}); },
      RMSpropOptions{});
}

TEST_F(TwoWeights, AGroupInheritsThePresentRate) {
  optim::SGD sgd(a);
  sgd.set_lr(0.5);
  sgd.add_group(b, {.momentum = 0.9});
  EXPECT_EQ(sgd.lr(1), 0.5);
}

TEST_F(TwoWeights, CopiedStateResumesToTheSameBits) {
  optim::Adam first({a, b}, {.lr = 0.1});
  first.step(gradients_of_both({a, b}));
  first.set_lr(0.05);
  const NamedTensors saved = snapshot(first.state());
  const Tensor a_saved = clone(a);
  first.step(gradients_of_both({a, b}));
  const Tensor unbroken = clone(a);

  a.copy_from(a_saved);
  optim::Adam second({a, b});
  copy_state(second.state(), saved);
  second.step(gradients_of_both({a, b}));
  EXPECT_TRUE(same_bits(a, unbroken));
}

TEST_F(TwoWeights, StateFollowsAParametersDtype) {
  optim::SGD sgd(b, {.lr = 1, .momentum = 0.5});
  sgd.step(gradients_of_both(b));
  b.set_dtype(float64);
  sgd.step(gradients_of_both(b));
  EXPECT_TRUE(same_bits(b, tensor({-4.5, -3.5, -2.5}, {float64})));
}

TEST_F(TwoWeights, AnUpdateIsAWriteThatTapesNoticeAndDoNotRecord) {
  optim::SGD sgd(a, {.lr = 0.25});
  const Gradients gradients = gradients_of_both(a);
  Tape stale;
  const Tensor before = sum(a * a);
  Tape open;
  sgd.step(gradients);
  EXPECT_TRUE(close_to(open.gradient(sum(a * a), a)[0], tensor({1.0, 2.0})));
  EXPECT_THAT(error_of([&] { stale.gradient(before, a); }), HasSubstr("mul"));
}

TEST_F(TwoWeights, BadOptionsAreRefused) {
  EXPECT_THAT(error_of([&] { optim::Adam(a, {.lr = -1}); }), HasSubstr("Adam: lr must be"));
  EXPECT_THAT(error_of([&] { optim::AdamW(a, {.betas = {0.9, 1}}); }), HasSubstr("AdamW: each of betas"));
  EXPECT_THAT(error_of([&] { optim::SGD(a, {.nesterov = true}); }), HasSubstr("needs a momentum"));
  EXPECT_THAT(error_of([&] { optim::RMSprop(a, {.eps = NAN}); }), HasSubstr("eps must be"));
  EXPECT_THAT(error_of([&] { optim::SGD({a, ones(1)}); }), HasSubstr("entry 1, float32[1], is not a parameter"));
  EXPECT_THAT(error_of([&] { optim::SGD(Tensors{}); }), HasSubstr("empty"));
}

TEST_F(TwoWeights, AUsersOptimizerOverridesUpdate) {
  struct Summing : optim::Optimizer {
    explicit Summing(const Tensors& parameters) : Optimizer("Summing") { add_parameters(parameters, 1, {"sum"}); }
    void update(const Update& u) override {
      u.state[0].copy_from(u.state[0] + u.gradient);
      u.parameter.copy_from(u.parameter - u.lr * u.state[0] / u.step);
    }
  } summing(b);
  for (int i = 0; i < 2; ++i) summing.step(gradients_of_both(b));
  EXPECT_TRUE(close_to(b, tensor({-3.0, -2.0, -1.0})));
  EXPECT_EQ(summing.state().back().name, "[b].sum");
}

TEST(Updates, OfFloat16TakeTheStepsOfFloat32ForSmallAndLargeGradients) {
  const auto weights_after = [](DType dtype, const auto& make) {
    const Tensor w = parameter(zeros(4, {dtype}));
    auto optimizer = make(w);
    const Tensor gradient = tensor({1e-4, 1e-3, 1.0, 3e4}, {float16}).to(dtype);
    for (const int factor : {1, 0, 1}) optimizer.step(Gradients(w, gradient * factor));
    return w.to(float64);
  };
  const auto expect_alike = [&](const auto& make) {
    EXPECT_TRUE(allclose(weights_after(float16, make), weights_after(float32, make), {.rtol = 0.02}));
  };
  expect_alike([](const Tensor& w) { return optim::Adam(w); });
  expect_alike([](const Tensor& w) { return optim::RMSprop(w); });
  expect_alike([](const Tensor& w) { return optim::RMSprop(w, {.centered = true}); });
}

TEST(Updates, CheckTheirStateAndStep) {
  const Tensor w = ones(3);
  EXPECT_THAT(error_of([&] { adam_update(w, ones(3), zeros(3), zeros(2), 1); }), HasSubstr("exp_avg_sq must be"));
  EXPECT_THAT(error_of([&] { adam_update(w, ones(3), zeros(3), zeros(3), 0); }), HasSubstr("count from 1"));
  EXPECT_THAT(error_of([&] { sgd_update(w, ones(3), {}, 1, {.momentum = 0.9}); }), HasSubstr("is undefined"));
  EXPECT_THAT(error_of([&] { sgd_update(ones(3, {int64}), ones(3, {int64}), {}, 1); }), HasSubstr("be floating"));
  EXPECT_TRUE(same_bits(w, ones(3)));
}

TEST(Updates, ReadAGradientThatOverlapsTheWeightsAsItWas) {
  const Tensor all = ones(100);
  sgd_update(narrow(all, 0, 1, 99), narrow(all, 0, 0, 99), {}, 1, {.lr = 1});
  EXPECT_TRUE(same_bits(narrow(all, 0, 1, 99), zeros(99)));
}

TEST(Updates, GiveStridedTensorsTheBitsOfContiguousOnes) {
  Draw draw;
  for (const Ints& shape : {Ints{2, 3, 1}, Ints{67, 5, 41}}) {
    const auto make = [&](double low) { return permute(draw.reals(shape, low, 1, float32), {2, 0, 1}); };
    const Tensors strided{make(-1), make(-1), make(0.5), make(-1), make(-0.1) * 0.1};
    Tensors dense;
    for (const Tensor& tensor : strided) dense.push_back(clone(tensor));
    for (const Tensors& t : {strided, dense}) {
      rmsprop_update(t[0], t[1], t[2], t[3], t[4], {.momentum = 0.5, .centered = true});
      adam_update(t[0], t[1], t[3], t[2], 3);
      sgd_update(t[0], t[1], {}, 1);
    }
    for (size_t i = 0; i < dense.size(); ++i) EXPECT_TRUE(same_bits(strided[i], dense[i])) << i;
  }
}

}  // namespace
}  // namespace topcell::testing
