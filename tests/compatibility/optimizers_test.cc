#include "checks.h"

namespace {

namespace optim = topcell::optim;

/// A weight of 1, after a step on a gradient of 2.
template <class Rule, class Options>
tc::Tensor stepped(const Options& options) {
  const tc::Tensor w = tc::parameter(reals({1}));
  Rule(w, options).step({w, reals({2})});
  return w;
}

/// Moves by the rate times the sum of the gradients so far, over the count of steps.
struct Averaging : optim::Optimizer {
  explicit Averaging(const tc::Tensors& parameters) : Optimizer("Averaging") {
    add_parameters(parameters, 0.5, {"sum"});
  }

  void update(const Update& update) override {
    EXPECT_EQ(update.group, 0U);
    update.state[0].copy_from(update.state[0] + update.gradient);
    update.parameter.copy_from(update.parameter - update.lr * update.state[0] / update.step);
  }
};

TEST(KeptOptimizers, Rules) {
  EXPECT_TRUE(holds(stepped<optim::SGD>(tc::SGDOptions{
                        .lr = 0.1, .momentum = 0.5, .dampening = 0, .weight_decay = 1, .nesterov = true}),
                    {0.55}));
  EXPECT_TRUE(holds(stepped<optim::Adam>(tc::AdamOptions{.lr = 0.1, .betas = {0.5, 0.5}, .eps = 1, .weight_decay = 1}),
                    {0.925}));
  EXPECT_TRUE(holds(
      stepped<optim::AdamW>(tc::AdamWOptions{.lr = 0.1, .betas = {0.5, 0.5}, .eps = 2, .weight_decay = 1}), {0.85}));
  EXPECT_TRUE(holds(stepped<optim::RMSprop>(tc::RMSpropOptions{
                        .lr = 0.1, .alpha = 0.5, .eps = 1, .weight_decay = 0, .momentum = 0.5, .centered = true}),
                    {0.9}));
}

TEST(KeptOptimizers, Updates) {
  const tc::Tensor w = reals({1});
  const tc::Tensor g = reals({2});
  tc::sgd_update(w, g, {}, 1);
  EXPECT_TRUE(holds(w, {0.998}));
  tc::adam_update(w, g, tc::zeros(1), tc::zeros(1), 1);
  EXPECT_TRUE(holds(w, {0.997}));
  tc::adamw_update(w, g, tc::zeros(1), tc::zeros(1), 1, {.lr = 0.1});
  EXPECT_TRUE(holds(w, {0.896003}));
  tc::rmsprop_update(w, g, tc::zeros(1), {}, {});
  EXPECT_TRUE(holds(w, {0.796003}));
}

TEST(KeptOptimizers, Groups) {
  const tc::Tensors both{tc::parameter(reals({1})), tc::parameter(reals({1}))};
  optim::SGD sgd(both[0]);
  sgd.add_group(both[1], {.lr = 1});
  sgd.set_lr(0.5);
  sgd.set_lr(1, 0.25);
  EXPECT_TRUE(sgd.group_count() == 2 && sgd.lr() == 0.5 && sgd.lr(1) == 0.25);
  sgd.step({both, {reals({1}), reals({1})}});
  EXPECT_TRUE(holds(tc::cat(sgd.parameters()), {0.5, 0.75}));
}

TEST(KeptOptimizers, AGroupInheritsUnlessItIsGivenAWholeObject) {
  const auto weight = [] { return tc::parameter(reals({1})); };
  optim::AdamW adamw(weight(), {.lr = 0.5});
  const std::array<double, 2> betas{0.5, 0.6};
  const tc::AdamWOptions whole{.weight_decay = 0};
  adamw.add_group(weight());
  adamw.add_group(weight(), {.betas = {0.5, 0.6}, .eps = 1, .weight_decay = 0});
  adamw.add_group(weight(), {.betas = {{0.5, 0.6}}});
  adamw.add_group(weight(), {.betas = betas});
  adamw.add_group(weight(), whole);
  for (const int group : {1, 2, 3, 4}) EXPECT_EQ(adamw.lr(group), 0.5);
  EXPECT_EQ(adamw.lr(5), whole.lr);
}

TEST(KeptOptimizers, OneOfOurOwn) {
  const tc::Tensor w = tc::parameter(reals({0}));
  Averaging rule(w);
  rule.step({w, reals({2})});
  rule.step({w, reals({6})});
  EXPECT_TRUE(holds(w, {-3}));
  EXPECT_TRUE(holds(tc::tensor_named(rule.state(), "0.sum"), {8}));
}

TEST(KeptOptimizers, ClippingAndAccumulation) {
  const tc::Tensor w = tc::parameter(tc::zeros(2));
  tc::Gradients g(w, reals({6, -8}));
  EXPECT_NEAR(optim::clip_grad_norm(g, 5), 10, 1e-5);
  optim::clip_grad_value(g, 3.5);
  EXPECT_TRUE(holds(g[w], {3, -3.5}));

  optim::Accumulator accumulator(w);
  accumulator.add(g);
  accumulator.add({w, reals({7, 0.5})}, 3);
  EXPECT_TRUE(holds(tc::tensor_named(accumulator.state(), "weight"), {4}));
  EXPECT_TRUE(holds(accumulator.take()[w], {6, -0.5}));
}

TEST(KeptOptimizers, Schedules) {
  const optim::Curve curve = optim::warmup_lr(2, optim::step_lr(1, 0.5));
  optim::SGD sgd(tc::parameter(reals({1})), {.lr = 1});
  optim::Schedule schedule(sgd, curve);
  std::vector<double> rates;
  for (int step = 0; step < 4; ++step, schedule.step()) rates.push_back(sgd.lr());
  EXPECT_THAT(rates, ElementsAre(0.5, 1, 1, 0.5));
  EXPECT_THAT(names_in(schedule.state()), ElementsAre("step", "initial_lr", "factor"));
  EXPECT_NEAR(optim::cosine_lr(4, 1)(3, 2), 2, 1e-12);

  optim::ReduceLROnPlateau plateau(
      sgd,
      {.maximize = true, .factor = 0.5, .patience = 0, .threshold = 0.1, .cooldown = 0, .min_lr = 0.2, .eps = 1e-8});
  plateau.step(1);
  plateau.step(1.05);
  EXPECT_DOUBLE_EQ(sgd.lr(), 0.2);
  EXPECT_TRUE(holds(tc::tensor_named(plateau.state(), "best"), {1}));
}

TEST(KeptOptimizers, Lbfgs) {
  const tc::Tensor w = tc::parameter(tc::zeros(2, {.dtype = tc::float64}));
  optim::LBFGS lbfgs(
      w,
      {.lr = 1, .max_iter = 50, .max_eval = 100, .tolerance_grad = 1e-9, .tolerance_change = 1e-14, .history_size = 3});
  const optim::LBFGSResult result =
      lbfgs.step(tc::value_and_grad([&] { return tc::sum(tc::square(w * reals({1, 4}) - 2)); }, w));
  EXPECT_TRUE(holds(w, {2, 0.5}));
  EXPECT_TRUE(result.loss < 1e-10 && result.iterations > 0 && result.evaluations > result.iterations);
  using enum optim::Stop;
  EXPECT_THAT(result.stop, testing::AnyOf(small_gradient, small_change, no_descent));
  std::ostringstream reason;
  reason << result.stop;
  EXPECT_THAT(reason.str(), testing::Not(testing::AnyOf(printed(max_iter), printed(max_eval), printed(not_finite))));
  EXPECT_GT(tc::tensor_named(lbfgs.state(), "moves").item<int>(), 0);
}

}  // namespace
