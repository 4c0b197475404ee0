#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using namespace optim;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

TEST(Clipping, ScalesEachGradientOfASumOnce) {
  const Tensor a = parameter(zeros(2)), b = parameter(zeros(2)), unused = parameter(zeros(1));
  Tape tape;
  Gradients gradients = tape.gradient(sum(a + b), {a, b, unused});
  EXPECT_NEAR(clip_grad_norm(gradients, 5), 2, 1e-6);
  EXPECT_TRUE(same_bits(gradients[a], ones(2)));
  clip_grad_norm(gradients, 1);
  for (const Tensor& source : {a, b}) EXPECT_TRUE(close_to(gradients[source], full(2, 0.5), 1e-6));
  clip_grad_value(gradients, 0.25);
  EXPECT_TRUE(same_bits(gradients[b], full(2, 0.25)));
  EXPECT_EQ(clip_grad_norm(gradients, 1, INFINITY), 0.25);
  EXPECT_FALSE(gradients.reached(unused));
}

TEST(Clipping, HasADerivativeThroughTheNorm) {
  const auto clipped = [](const Tensor& x) {
    Gradients gradients({x, x}, {x * x, x * x});
    EXPECT_NEAR(clip_grad_norm(gradients, 2), vector_norm(x * x).item<double>(), 1e-12);
    return gradients[0];
  };
  const auto expected = [](const Tensor& x) { return x * x * 2 / (vector_norm(x * x) + 1e-6); };
  const Tensor x = tensor({3.0, -1.0}, {float64}), direction = tensor({1.0, 2.0}, {float64});
  EXPECT_TRUE(close_to(vjp(clipped, x, direction).product, vjp(expected, x, direction).product));
  EXPECT_TRUE(close_to(jvp(clipped, x, direction).product, jvp(expected, x, direction).product));
}

TEST(Accumulator, LosesNothingOfManyHalves) {
  for (const DType dtype : {float16, bfloat16}) {
    const Tensor w = parameter(zeros(1, {dtype})), gradient = full(1, 20, {dtype});
    Accumulator accumulator(w);
    for (int batch = 0; batch < 600; ++batch) accumulator.add(Gradients(w, gradient), 4096);
    EXPECT_TRUE(same_bits(accumulator.take()[w], gradient));
  }
}

TEST(Accumulator, GivesTheWholeBatchsGradient) {
  const Tensor x = Draw().reals({7, 3}), w = parameter(Draw(2).reals(3));
  auto step = value_and_grad([&](const Tensor& rows) { return mean(square(matmul(rows, w))); }, w);
  Accumulator accumulator(w);
  for (const Tensor& rows : split(x, {4, 0, 1, 2})) accumulator.add(step(rows).gradients, rows.size(0));
  EXPECT_TRUE(close_to(accumulator.take()[w], step(x).gradients[w]));
  EXPECT_THAT(error_of([&] { accumulator.take(); }), HasSubstr("nothing"));
}

TEST(Accumulator, LeavesUnreachedWhatNoBatchReached) {
  const Tensor a = parameter(ones(1)), b = parameter(ones(1));
  Accumulator accumulator({a, b});
  accumulator.add(Gradients({a, b}, {ones(1), ones(1)}));
  accumulator.take();
  EXPECT_THAT(error_of([&] { accumulator.add(Gradients(a, ones(1))); }), HasSubstr("not asked for"));
  accumulator.add(Gradients({b, a}, {Tensor(), full(1, 3.0)}), 2);
  const Gradients mean = accumulator.take();
  EXPECT_TRUE(same_bits(mean[a], full(1, 3.0)));
  EXPECT_FALSE(mean.reached(b));
}

void expect_rates(const Curve& curve, const std::vector<double>& expected) {
  SGD sgd(parameter(ones(1)), {.lr = 8});
  sgd.add_group(parameter(ones(1)), {.lr = 4});
  Schedule schedule(sgd, curve);
  std::vector<double> rates;
  for (; rates.size() < expected.size(); schedule.step()) rates.push_back(sgd.lr());
  EXPECT_THAT(rates, Pointwise(DoubleNear(1e-12), expected));
  EXPECT_EQ(sgd.lr(1), curve(4, std::ssize(expected)));
}

TEST(Schedules, FollowTheirCurves) {
  expect_rates(step_lr(2, 0.5), {8, 8, 4, 4, 2});
  expect_rates(cosine_lr(3, 4), {8, 7, 5, 4});
  expect_rates(warmup_lr(4), {2, 4, 6, 8, 8});
  expect_rates(warmup_lr(2, cosine_lr(2)), {4, 8, 8, 4, 0});
  EXPECT_THAT(error_of([] { step_lr(0); }), HasSubstr("step_lr: step_size"));
}

TEST(Schedules, ResumeFromTheirState) {
  SGD sgd(parameter(ones(1)), {.lr = 8});
  Schedule first(sgd, step_lr(1, 0.5));
  first.step();
  Schedule second(sgd, step_lr(1, 0.5));
  copy_state(second.state(), first.state());
  second.step();
  EXPECT_EQ(sgd.lr(), 2);
}

TEST(Schedules, GoOnFromARateThatWasSetForOneGroup) {
  SGD sgd(parameter(ones(1)), {.lr = 8});
  sgd.add_group(parameter(ones(1)), {.lr = 0});
  sgd.add_group(parameter(ones(1)));
  Schedule made(sgd, step_lr(1, 0.5));
  Schedule schedule(std::move(made));
  schedule.step();
  sgd.set_lr(0, 1);
  sgd.set_lr(1, 6);
  schedule.step();
  schedule.step();
  EXPECT_THAT((std::array{sgd.lr(0), sgd.lr(1), sgd.lr(2)}), ElementsAre(0.25, 1.5, 1));
  sgd.set_lr(0);
  schedule.step();
  EXPECT_EQ(sgd.lr(), 0);
  sgd.set_lr(4);
  schedule.step();
  EXPECT_EQ(sgd.lr(), 2);
}

double rise_from_zero(double initial_lr, int64_t step) { return initial_lr * std::min<int64_t>(step, 4) / 4; }

TEST(Schedules, AWarmUpFromZeroRisesToARateThatWasSetThere) {
  expect_rates(rise_from_zero, {0, 2, 4, 6, 8, 8});
  SGD sgd(parameter(ones(1)), {.lr = 8});
  Schedule schedule(sgd, rise_from_zero);
  sgd.set_lr(2);
  schedule.step();
  EXPECT_EQ(sgd.lr(), 0.5);
}

TEST(Schedules, TwoOnOneOptimizerMultiply) {
  for (const Curve& rise : {warmup_lr(4), Curve(rise_from_zero)}) {
    SGD sgd(parameter(ones(1)), {.lr = 8});
    Schedule warm_up(sgd, rise), decay(sgd, step_lr(2, 0.5));
    for (int64_t step = 0; step < 8; ++step) {
      EXPECT_DOUBLE_EQ(sgd.lr(), step_lr(2, 0.5)(rise(8, step), step)) << step;
      warm_up.step();
      decay.step();
    }
  }
}

TEST(Schedules, APlateausReductionLastsAndIsSavedAtOnce) {
  SGD sgd(parameter(ones(1)), {.lr = 8}), resumed_sgd(parameter(ones(1)), {.lr = 8});
  Schedule schedule(sgd, step_lr(1, 0.5)), resumed(resumed_sgd, step_lr(1, 0.5));
  ReduceLROnPlateau plateau(sgd, {.factor = 0.25, .patience = 0});
  const NamedTensors live = schedule.state();
  schedule.step();
  plateau.step(1);
  plateau.step(1);
  copy_state(resumed.state(), live);
  schedule.step();
  resumed.step();
  EXPECT_EQ(sgd.lr(), 0.5);
  EXPECT_EQ(resumed_sgd.lr(), 0.5);
}

TEST(Schedules, ARestoredRateIsNoChangeByHand) {
  SGD saved(parameter(ones(1)), {.lr = 2}), sgd(parameter(ones(1)), {.lr = 8});
  Schedule schedule(sgd, step_lr(1, 0.5));
  copy_state(sgd.state(), saved.state());
  for (int step = 0; step < 3; ++step) schedule.step();
  EXPECT_EQ(sgd.lr(), 1);
}

TEST(Schedules, RefuseALaterGroupAndMayEndBeforeTheirOptimizer) {
  SGD sgd(parameter(ones(1)));
  std::optional<Schedule> schedule(std::in_place, sgd, step_lr(1));
  sgd.add_group(parameter(ones(1)));
  sgd.set_lr(2);
  EXPECT_THAT(error_of([&] { schedule->step(); }), HasSubstr("add all groups before"));
  schedule.reset();
  sgd.set_lr(3);
  EXPECT_EQ(sgd.lr(1), 3);
}

TEST(Schedules, APlateauReducesAfterPatienceAndCooldown) {
  SGD sgd(parameter(ones(1)), {.lr = 8});
  ReduceLROnPlateau plateau(sgd, {.factor = 0.5, .patience = 1, .threshold = 0.1, .cooldown = 1, .min_lr = 3});
  std::vector<double> rates;
  for (const double loss : {10.0, 9.5, 8.0, 8.0, 7.5, 8.0, double{NAN}, 8.0}) {
    plateau.step(loss);
    rates.push_back(sgd.lr());
  }
  EXPECT_THAT(rates, ElementsAre(8, 8, 8, 8, 4, 4, 4, 3));
}

struct Rosenbrock : ::testing::Test {
  ValueAndGradients operator()() const {
    Tape tape;
    const Tensor loss = square(1 - x) + 100 * square(y - x * x);
    return {loss, tape.gradient(loss, {x, y})};
  }

  Tensor x = parameter(scalar(-1.2, {float64}));
  Tensor y = parameter(scalar(1.0, {float64}));
};

TEST_F(Rosenbrock, LBFGSFindsTheMinimumOverSeveralCalls) {
  LBFGS lbfgs({x, y}, {.max_iter = 10, .tolerance_change = 0, .history_size = 5});
  EXPECT_EQ(lbfgs.step(*this).stop, Stop::max_iter);
  LBFGSResult result;
  for (int i = 0; i < 4; ++i) result = lbfgs.step(*this);
  EXPECT_EQ(result.stop, Stop::small_gradient);
  EXPECT_NEAR(x.item<double>(), 1, 1e-6);
  EXPECT_EQ(result.loss, (*this)().value.item<double>());
}

TEST_F(Rosenbrock, LBFGSSaysWhyItStopped) {
  const auto uphill = [&] { return ValueAndGradients{(*this)().value, (*this)().gradients * -1}; };
  EXPECT_EQ(LBFGS({x, y}).step(uphill).stop, Stop::no_descent);
  int calls = 0;
  const auto failing = [&] { return ++calls < 2 ? (*this)() : throw Error("failed"); };
  EXPECT_EQ(error_of([&] { LBFGS({x, y}).step(failing); }), "failed");
  EXPECT_EQ(x.item<double>(), -1.2);

  const LBFGSResult brief = LBFGS({x, y}, {.max_eval = 4}).step(*this);
  EXPECT_EQ(brief.stop, Stop::max_eval);
  EXPECT_EQ(brief.evaluations, 4);
  y.set_trainable(false);
  const Tensor frozen = clone(y);
  EXPECT_EQ(LBFGS({x, y}, {.tolerance_change = 10}).step(*this).stop, Stop::small_change);
  EXPECT_TRUE(same_bits(y, frozen));
  x.copy_from(NAN);
  EXPECT_EQ(LBFGS(x).step(*this).stop, Stop::not_finite);
}

TEST(LBFGS, BacksOffFromWhereTheLossIsUndefined) {
  const Tensor x = parameter(scalar(0.5, {float64}));
  LBFGS(x).step(value_and_grad([&] { return 100 * x - log(x); }, x));
  EXPECT_NEAR(x.item<double>(), 0.01, 1e-6);
}

template <class Loader>
std::vector<int64_t> rest_of_epoch(Loader& loader) {
  std::vector<int64_t> seen;
  for (const auto& [rows, doubled] : loader) {
    EXPECT_TRUE(equal(2 * rows, doubled));
    for (const int64_t row : rows.template to_vector<int64_t>()) seen.push_back(row);
  }
  return seen;
}

auto twenty_rows(int64_t seed) {
  return nn::Loader({arange(20), 2 * arange(20)}, {.batch_size = 8, .shuffle = true, .seed = seed});
}

TEST(Loader, ShufflesEachEpochByItsSeed) {
  auto loader = twenty_rows(1), twin = twenty_rows(1), other = twenty_rows(2);
  const auto first = rest_of_epoch(loader);
  EXPECT_THAT(first, ::testing::UnorderedElementsAreArray(arange(20).to_vector<int64_t>()));
  EXPECT_EQ(rest_of_epoch(twin), first);
  EXPECT_NE(rest_of_epoch(other), first);
  EXPECT_NE(rest_of_epoch(loader), first);
  EXPECT_EQ(loader.epoch(), 2);
  loader.set_epoch(0);
  EXPECT_EQ(rest_of_epoch(loader), first);
}

TEST(Loader, ResumesInTheMiddleOfAnEpoch) {
  auto loader = twenty_rows(1), resumed = twenty_rows(9);
  rest_of_epoch(loader);
  loader.next();
  copy_state(resumed.state(), loader.state());
  const auto rest = rest_of_epoch(resumed);
  EXPECT_EQ(rest.size(), 12);
  EXPECT_EQ(rest, rest_of_epoch(loader));
}

TEST(Loader, TakesAUsersSourceAndMayDropTheShortBatch) {
  for (const bool drop_last : {false, true}) {
    nn::Loader loader(5, [](const Ints& rows) { return rows; }, {.batch_size = 2, .drop_last = drop_last});
    std::vector<Ints> batches, expected{{0, 1}, {2, 3}};
    if (!drop_last) expected.emplace_back(4);
    for (const Ints& batch : loader) batches.push_back(batch);
    EXPECT_EQ(batches, expected);
    EXPECT_EQ(loader.size(), std::ssize(expected));
  }
  EXPECT_THAT(error_of([] { nn::Loader({ones(2), ones(3)}); }), HasSubstr("same number of rows"));
  EXPECT_THAT(error_of([] { nn::Sampler(3, {.batch_size = 0}); }), HasSubstr("batch_size"));
}

TEST(Loader, ShardsPartEachBatchAndKeepInStepWhenOneIsEmpty) {
  const auto batches_of = [](nn::Shard shard) {
    manual_seed(1);
    std::vector<Tensor> batches;
    for (const auto& [x] : nn::Loader({arange(12)}, {.batch_size = 5, .shuffle = true, .shard = shard})) {
      batches.push_back(x);
    }
    return batches;
  };
  const auto whole = batches_of({}), first = batches_of({0, 3}), second = batches_of({1, 3}), last = batches_of({2, 3});
  ASSERT_EQ(last.size(), 3);
  for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(same_bits(cat({first[i], second[i], last[i]}), whole[i]));
  EXPECT_EQ(last[0].size(0), 1);
  EXPECT_EQ(last[2].size(0), 0);
  EXPECT_THAT(error_of([&] { batches_of({3, 3}); }), HasSubstr("no shard 3 among 3"));
}

TEST(Padding, FillsTheShorterSequences) {
  const Tensors sequences{tensor({1, 2, 3}), tensor({4})};
  EXPECT_TRUE(same_bits(nn::pad_sequence(sequences, {true, -1}), tensor({{1, 2, 3}, {4, -1, -1}})));
  EXPECT_TRUE(same_bits(nn::pad_sequence(sequences), tensor({{1, 4}, {2, 0}, {3, 0}})));
  EXPECT_TRUE(same_bits(nn::padding_mask(sequences), tensor({{false, false, false}, {false, true, true}})));
}

}  // namespace
}  // namespace topcell::testing
