#include "checks.h"

namespace {

/// One step on `x`, whose last size is 2.
tc::Outcome step_on(const tc::Cell& cell, const tc::Tensor& x, tc::Tensor (*last)(tc::Input) = tc::relu) {
  static const tc::Tensor w = tc::parameter(tc::ones(2));
  tc::Tape tape(cell, x);
  tape.gradient(tc::sum(last(x * w)), w);
  return tape.outcome();
}

TEST(KeptTapes, Gradients) {
  const tc::Tensor x = reals({1, 2});
  const tc::Tensor unused = tc::parameter(tc::ones(1));
  tc::Tape tape;
  tape.watch(x);
  const tc::Tensor y = x * x;
  {
    const tc::Pause pause;
    EXPECT_TRUE(tape.tracks(y) && !tape.tracks(y * 2));
  }
  EXPECT_EQ(tape.node_count(), 1);
  EXPECT_EQ(tape.outcome(), tc::Outcome::none);
  tape.finish();
  tc::Gradients g = tape.gradient(y, {x, unused}, {.seeds = reals({1, 10})});
  EXPECT_EQ(printed(tape.outcome()), tc::name_of(tc::Outcome::interpreted));

  EXPECT_TRUE(g.size() == 2 && g.sources()[0].id() == x.id() && g.find(unused) == 1U && !g.find(y));
  EXPECT_TRUE(g.reached(x) && !g.reached(1) && !g.reached_values()[1].defined());
  EXPECT_TRUE(holds(tc::cat(g.values()), {2, 40, 0}));
  g += tc::Gradients(x, reals({2, 0}));
  g *= 3;
  g /= 4;
  EXPECT_TRUE(holds(g[x], {3, 30}));
  EXPECT_TRUE(holds(((2 * g + g * 4) / 3)[0], {6, 60}));
}

TEST(KeptTapes, HigherOrders) {
  const tc::Tensor x = tc::parameter(tc::scalar(2.0));
  tc::Tape tape;
  const tc::Tensor slope = tape.gradient(x * x * x, x, {.keep = true, .differentiable = true})[0];
  EXPECT_TRUE(holds(tape.gradient(slope * x, x)[0], {36}));
}

TEST(KeptTapes, UnreachedParameters) {
  const tc::Tensor used = tc::parameter(tc::scalar(2.0)), idle = tc::parameter(tc::scalar(3.0));
  tc::Tape tape;
  EXPECT_TRUE(holds(tape.gradient(used * used, idle, {.allow_unreached = true})[0], {0}));
}

static_assert(tc::Miss::Cause::outside_tensor > tc::Miss::Cause::over_budget);

TEST(KeptTapes, ValueAndGrad) {
  const tc::Tensor w = tc::parameter(reals({3}));
  auto step = tc::value_and_grad([&](const tc::Tensor& x) { return tc::sum(w * x); }, w, tc::Cell("fit"));
  const auto [value, gradients] = step(reals({2}));
  EXPECT_TRUE(holds(value + gradients[w], {8}));
  const tc::ValueAndGradients again = step(reals({4}));
  EXPECT_TRUE(holds(again.value + again.gradients[w], {16}));
  EXPECT_EQ(printed(step.cell().stats()), "fit: 2 steps, 1 recorded, 0 rebuilt, 1 reused, 0 interpreted\n");
}

TEST(KeptTapes, Cells) {
  tc::Cell cell("train", {.cache = true, .unknown_shapes = true, .budget = 1 << 20});
  std::vector<tc::Miss::Cause> causes;
  cell.on_miss([&](const tc::Miss& miss) { causes.push_back(miss.cause); });
  EXPECT_EQ(step_on(cell, tc::ones({4, 2})), tc::Outcome::recorded);
  EXPECT_EQ(step_on(cell, tc::ones({3, 2})), tc::Outcome::rebuilt);
  EXPECT_EQ(step_on(cell, tc::ones({5, 2})), tc::Outcome::reused);
  EXPECT_TRUE(cell.abstract(0) == (tc::Abstract{.dtype = tc::float32, .shape = {tc::unknown, 2}}));

  const tc::CellStats stats = cell.stats();
  EXPECT_EQ(stats.name, cell.name());
  EXPECT_THAT((tc::Ints{stats.steps, stats.recorded, stats.rebuilt, stats.reused, stats.interpreted, stats.evictions}),
              ElementsAre(3, 1, 1, 1, 0, 0));
  EXPECT_TRUE(stats.top_cells > 0 && stats.bytes > 0 && stats.build_seconds > 0);

  step_on(cell, tc::ones({5, 2}), tc::tanh);
  step_on(cell, tc::ones({1, 5, 2}));
  using enum tc::Miss::Cause;
  EXPECT_THAT(causes, ElementsAre(first_step, new_sizes, new_path, new_rank));

  cell.seal({.throw_on_miss = true});
  EXPECT_THROW(step_on(cell, tc::ones({5, 2}), tc::sin), tc::Error);
  cell.clear();
  EXPECT_EQ(step_on(cell, tc::ones({5, 2}), tc::sin), tc::Outcome::recorded);
}

TEST(KeptTapes, Misses) {
  const tc::Cell cell("train");
  step_on(cell, tc::ones({4, 2}));
  step_on(cell, tc::ones({3, 2}));
  step_on(cell, tc::ones({3, 2}), tc::tanh);
  const tc::Explanation explanation = cell.explain();
  ASSERT_TRUE(explanation.misses.size() == 3 && explanation.omitted == 0);
  const tc::Miss& wider = explanation.misses[1];
  EXPECT_TRUE(wider.cell == "train" && wider.step == 2 && wider.outcome == tc::Outcome::rebuilt);
  EXPECT_TRUE(wider.subject == "argument 0" && wider.was == "float32[4, 2]" && wider.is == "float32[3, 2]");
  EXPECT_TRUE(!wider.now.empty() && wider.build_seconds > 0);
  const tc::Miss& other = explanation.misses[2];
  EXPECT_TRUE(other.node == 1 && other.file.ends_with("tapes_test.cc") && other.line > 0);
  EXPECT_THAT(printed(explanation), HasSubstr(printed(other)));
}

TEST(KeptTapes, RarerCauses) {
  const tc::Tensors both{tc::parameter(tc::ones(1)), tc::parameter(tc::ones(1))};
  const auto cause_on = [&](const tc::Cell& cell, const tc::Tensors& wrt, int length) {
    tc::Tape tape(cell);
    tc::Tensor y = both[0] * both[1];
    for (int i = 0; i < length; ++i) y = tc::sin(y);
    tape.gradient(y, wrt);
    return cell.explain().misses.back().cause;
  };
  EXPECT_EQ(cause_on(tc::Cell("small", {.budget = 1}), both, 0), tc::Miss::Cause::over_budget);
  const tc::Cell cell;
  cause_on(cell, both, 0);
  EXPECT_EQ(cause_on(cell, both[0], 0), tc::Miss::Cause::new_request);
  for (int length = 1; length < 100; ++length) cause_on(cell, both, length);
  EXPECT_EQ(cause_on(cell, both, 100), tc::Miss::Cause::backed_off);
}

TEST(KeptTapes, DeclaredInputs) {
  const tc::Symbol rows("rows", {.min = 3, .max = 99, .divisor = 2, .remainder = 1});
  EXPECT_TRUE(rows.name() == "rows" && rows.options().max == 99 && !tc::Symbol().name().empty());
  const tc::Spec spec(tc::float32, {rows, 2});
  const tc::Spec::Dim& dim = spec.dims()[0];
  EXPECT_TRUE(spec.dtype() == tc::float32 && dim.size == tc::unknown && dim.symbol == "rows" && dim.options.min == 3);
  EXPECT_TRUE(spec.has_rank() && !tc::Spec(tc::int64, tc::Ints(tc::unknown_rank)).has_rank());
  EXPECT_EQ(printed(spec.abstract()), "float32[-1, 2]");
  EXPECT_THAT(printed(spec), HasSubstr("rows"));

  tc::Cell cell;
  cell.set_inputs({spec});
  EXPECT_EQ(step_on(cell, tc::ones({3, 2})), tc::Outcome::recorded);
  EXPECT_EQ(step_on(cell, tc::ones({5, 2})), tc::Outcome::reused);
  EXPECT_THROW(step_on(cell, tc::ones({4, 2})), tc::Error);
  EXPECT_TRUE(holds(cell([](const tc::Tensor& x) { return tc::sum(x); }, tc::ones({3, 2})), {6}));
}

TEST(KeptTapes, DerivativesOfOneTensor) {
  const tc::UnaryFunction cubes = [](const tc::Tensor& x) { return tc::sum(x * x * x); };
  const tc::Tensor x = tc::tensor({1.0, 2.0}, {.dtype = tc::float64});
  const tc::ValueAndProduct<tc::Tensor> backward = tc::vjp(cubes, x);
  EXPECT_TRUE(holds(backward.value + backward.product, {12, 21}));
  EXPECT_TRUE(holds(tc::jvp(cubes, x, x).product, {27}));
  EXPECT_TRUE(holds(tc::hvp(cubes, x, x).product, {6, 24}));
  EXPECT_TRUE(holds(tc::jacobian(cubes, x), {3, 12}));
  EXPECT_TRUE(holds(tc::hessian(cubes, x), {6, 0, 0, 12}));
  const tc::GradcheckResult check = tc::gradcheck(cubes, x, {.eps = 1e-5, .atol = 1e-6, .rtol = 1e-6});
  EXPECT_TRUE(static_cast<bool>(check)) << check.mismatch;
  EXPECT_TRUE(holds(tc::vjp([&](const tc::Tensor& y) { return tc::checkpoint(cubes, y); }, x).product, {3, 12}));
}

TEST(KeptTapes, DerivativesOfLists) {
  const tc::ListFunction product = [](const tc::Tensors& in) -> tc::Tensors { return in[0] * in[1]; };
  const tc::Tensors at = tc::unbind(tc::tensor({2.0, 3.0}, {.dtype = tc::float64}));
  const auto [value, slopes] = tc::vjp([&](const tc::Tensors& in) { return tc::checkpoint(product, in); }, at);
  EXPECT_TRUE(holds(tc::stack(tc::join(value, slopes)), {6, 3, 2}));
  EXPECT_TRUE(
      holds(tc::stack(tc::join(tc::jvp(product, at, at).product, tc::hvp(product, at, at).product)), {12, 3, 2}));
  EXPECT_TRUE(holds(tc::stack(tc::join(tc::jacobian(product, at)[0], tc::hessian(product, at)[0])), {3, 2, 0, 1}));
  EXPECT_TRUE(tc::gradcheck(product, at));
}

TEST(KeptTapes, Closures) {
  const tc::Tensor x = tc::parameter(reals({3}));
  tc::Tape tape;
  const tc::Tensors y = tc::custom_gradient(
      tc::hook(x, [](const tc::Tensor& gradient) { return -gradient; }),
      [](const tc::Tensors& inputs) -> tc::Tensors { return inputs[0] + 1; },
      [](const tc::BackwardArguments& given) -> tc::Tensors {
        return given.seeds[0] * given.inputs[0] * given.outputs[0];
      });
  EXPECT_TRUE(holds(tape.gradient(y, x)[0], {-12}));
}

TEST(KeptTapes, Substitution) {
  const tc::Tensor w = tc::parameter(reals({1}));
  const tc::Substitution substitution(w, reals({5}));
  EXPECT_TRUE(holds(w * 2, {10}));
}

TEST(KeptTapes, JitBudgetAndMisses) {
  const auto doubled = [](const tc::Tensor& x) { return x * 2; };
  const auto function = tc::jit(doubled, "doubled", tc::JitOptions{.budget = 1 << 20});
  function(tc::ones({2}));
  EXPECT_EQ(function.stats().recorded, 1);
  EXPECT_EQ(function.explain().misses.at(0).cause, tc::Miss::Cause::first_step);
  static_assert(tc::Miss::Cause::needs_function > tc::Miss::Cause::new_state);
  static_assert(tc::Miss::Cause::unrepaid > tc::Miss::Cause::new_count);
}

TEST(KeptTapes, Jit) {
  tc::Mode doubling(false);
  auto function = tc::jit([&](const tc::Tensor& x) { return doubling.get() ? x * 2 : x + 1; }, "function");
  tc::Jit& base = function;
  base.set_inputs({tc::Spec(tc::float32, {tc::unknown})});
  EXPECT_TRUE(holds(function(reals({3})), {4}));
  EXPECT_TRUE(holds(function(reals({3, 4})), {4, 5}));
  doubling.set(true);
  EXPECT_TRUE(holds(function(reals({3})), {6}));
  base.clear();
  EXPECT_TRUE(holds(function(reals({3})), {6}));
  EXPECT_EQ(base.traces(), 3);
}

TEST(Functions, LoopAndBranch) {
  const tc::ScanFunction add = [](const tc::Tensors& carry, const tc::Tensors& entries) {
    return tc::Scanned{.carry = carry[0] + entries[0], .outputs = carry[0]};
  };
  const tc::Scanned sums =
      tc::scan(add, tc::scalar(0.0), tc::tensor({1.0, 2.0, 3.0}), tc::ScanOptions{.reverse = true});
  EXPECT_TRUE(holds(sums.carry[0], {6}) && holds(sums.outputs[0], {5, 3, 0}));
  const auto is_small = [](const tc::Tensors& x) { return x[0] < 20; };
  const auto twice = [](const tc::Tensors& x) { return tc::Tensors(x[0] * 2); };
  EXPECT_TRUE(holds(tc::while_loop(is_small, twice, sums.carry)[0], {24}));
  EXPECT_TRUE(holds(tc::cond(is_small(sums.carry), twice, std::identity(), sums.carry)[0], {12}));
}

}  // namespace
