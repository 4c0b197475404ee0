#include <map>

#include "tests/interop/c_fixture.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(CApi, ACellRebuildsOnceAndSaysWhy) {
  topcell_cell* cell = new_cell();
  std::string reasons;
  const auto note = [](void* text, topcell_outcome, const char* reason) { *static_cast<std::string*>(text) += reason; };
  ok(topcell_cell_on_miss(cell, note, &reasons, nullptr));
  EXPECT_EQ(step(cell, 2), TOPCELL_OUTCOME_RECORDED);
  EXPECT_EQ(step(cell, 3), TOPCELL_OUTCOME_REBUILT);
  EXPECT_EQ(step(cell, 4), TOPCELL_OUTCOME_REUSED);
  EXPECT_THAT(reasons, HasSubstr("was float64[2], is float64[3]"));
  topcell_stats stats{};
  ok(topcell_cell_stats(cell, &stats));
  EXPECT_THAT((std::array{stats.steps, stats.recorded, stats.rebuilt, stats.reused}), ElementsAre(3, 1, 1, 1));
  topcell_spec held{};
  ok(topcell_cell_abstract(cell, 0, &held));
  EXPECT_THAT(std::span(held.shape, held.rank), ElementsAre(TOPCELL_UNKNOWN));
  ok(topcell_cell_clear(cell));
  ok(topcell_cell_seal(cell, false));
  EXPECT_EQ(step(cell, 2), TOPCELL_OUTCOME_INTERPRETED);
  EXPECT_EQ(step(new_cell({topcell_arg_bool("cache", false)}), 2), TOPCELL_OUTCOME_INTERPRETED);
}

TEST_F(CApi, AMissNamesNoSourceLineOfTheLibrary) {
  topcell_cell* cell = new_cell();
  Handle w = trainable({1});
  for (const char* name : {"relu", "tanh"}) {
    topcell_tape* tape = open(cell);
    gradient(tape, call(name, {arg(w)}), w);
  }
  char* text = nullptr;
  ok(topcell_cell_explain(cell, &text));
  EXPECT_THAT(text, HasSubstr("new path at op 0: was relu, is tanh"));
  topcell_text_release(text);
}

TEST_F(CApi, DeclaredInputsNeedNoRebuild) {
  topcell_cell* cell = new_cell();
  const topcell_symbol even{0, "n", 0, 0, 2, 0};
  topcell_spec spec{TOPCELL_FLOAT64, 1, {TOPCELL_UNKNOWN}, &even, 1};
  ok(topcell_cell_set_inputs(cell, &spec, 1));
  EXPECT_EQ(step(cell, 2), TOPCELL_OUTCOME_RECORDED);
  EXPECT_EQ(step(cell, 6), TOPCELL_OUTCOME_REUSED);
  Handle odd = vector({1, 2, 3});
  topcell_tape* tape = nullptr;
  expect_failure(topcell_tape_open(cell, &odd, 1, &tape), TOPCELL_ERROR, "multiple of 2");
  expect_failure(topcell_cell_declare(cell, &odd, 1), TOPCELL_ERROR, "multiple of 2");
  spec.shape[0] = 4;
  expect_invalid(topcell_cell_set_inputs(cell, &spec, 1), "a symbol needs an unknown size");
}

TEST_F(CApi, TapesTakeSeedsAndGradientsOfGradients) {
  Handle w = trainable({1, 2}), unused = trainable({5}), seed = vector({1, 10});
  topcell_tape* tape = open();
  Handle cube = call("pow", {arg(w), arg(3.0)});
  int64_t nodes = 0;
  ok(topcell_tape_node_count(tape, &nodes));
  EXPECT_GT(nodes, 0);
  expect_failure(try_gradient(tape, cube, w), TOPCELL_ERROR, "has no seed");
  ok(topcell_tape_gradient(tape, &cube, &seed, 1, &w, 1, TOPCELL_GRADIENT_DIFFERENTIABLE, place()));
  EXPECT_THAT(elements_of(last()), ElementsAre(3, 120));
  Handle total = call("sum", {arg(last())});
  ok(topcell_tape_finish(tape));
  expect_failure(try_gradient(tape, total, unused, TOPCELL_GRADIENT_KEEP), TOPCELL_ERROR, "none of the parameters");
  const uint32_t lenient = TOPCELL_GRADIENT_KEEP | TOPCELL_GRADIENT_ALLOW_UNREACHED;
  EXPECT_EQ(gradient(tape, total, unused, lenient), nullptr);
  EXPECT_THAT(elements_of(gradient(tape, total, unused, lenient | TOPCELL_GRADIENT_ZEROS)), ElementsAre(0));
  expect_invalid(try_gradient(tape, total, w, 16), "16 is no flag");
  EXPECT_THAT(elements_of(gradient(tape, total, w)), ElementsAre(6, 120));
  expect_failure(try_gradient(tape, total, w), TOPCELL_ERROR, "has given its gradient");
}

TEST_F(CApi, PausesNest) {
  Handle w = trainable({3});
  topcell_tape* tape = open();
  ok(topcell_pause());
  ok(topcell_pause());
  ok(topcell_resume());
  Handle constant = call("square", {arg(w)});
  ok(topcell_resume());
  expect_invalid(topcell_resume(), "no topcell_pause");
  bool tracked = true;
  ok(topcell_tape_tracks(tape, constant, &tracked));
  EXPECT_FALSE(tracked);
  EXPECT_THAT(elements_of(gradient(tape, dot(w, constant), w)), ElementsAre(9));
}

TEST_F(CApi, ACachedGraphCallsThisStepsHook) {
  const topcell_callback scale = [](void* factor, const Handle* in, size_t, Handle* out, size_t) -> topcell_status {
    const int by = *static_cast<int*>(factor);
    return by == 1 ? TOPCELL_OK : call_into(out, "mul", {arg(in[0]), arg(by)});
  };
  Handle w = trainable({1});
  topcell_cell* cell = new_cell();
  for (const int factor : {2, 1, 5}) {
    int context = factor;
    topcell_tape* tape = nullptr;
    ok(topcell_tape_open(cell, nullptr, 0, &tape));
    ok(topcell_hook(w, scale, &context, count_release, place()));
    EXPECT_THAT(elements_of(gradient(tape, last(), w)), ElementsAre(factor));
    topcell_tape_release(tape);
    EXPECT_EQ(context, factor + 1);
  }
}

TEST_F(CApi, ACallbacksFailureReachesTheCallerAndLeavesAllSound) {
  Handle w = trainable({1});
  topcell_cell* cell = new_cell();
  const auto through = [&](topcell_callback callback) {
    topcell_tape* tape = open(cell);
    ok(topcell_hook(w, callback, nullptr, nullptr, place()));
    return try_gradient(tape, last(), w);
  };
  expect_failure(through([](auto...) { return topcell_fail("too steep {}"); }), TOPCELL_CALLBACK_FAILED,
                 "a callback failed: too steep {}");
  expect_failure(through([](auto...) { return 42; }), TOPCELL_CALLBACK_FAILED, "with status 42");
  expect_failure(through([](auto...) -> topcell_status { throw 1; }), TOPCELL_ERROR, "threw");
  expect_invalid(through([](auto...) { return topcell_pause(); }), "did not resume");
  expect_invalid(topcell_resume(), "no topcell_pause");
  ok(through([](auto...) -> topcell_status { return TOPCELL_OK; }));
  EXPECT_THAT(elements_of(last()), ElementsAre(1));

  int released = 0;
  expect_invalid(topcell_hook(w, nullptr, &released, count_release, place()), "change is null");
  EXPECT_EQ(released, 1);
}

TEST_F(CApi, ACustomGradientGetsInputsOutputsAndSeeds) {
  const topcell_callback add = [](void*, const Handle* in, size_t, Handle* out, size_t) {
    return call_into(out, "add", {arg(in[0]), arg(in[1])});
  };
  const topcell_callback output_times_seed = [](void*, const Handle* in, size_t count, Handle* out, size_t wanted) {
    EXPECT_EQ(std::pair(count, wanted), std::pair(size_t{4}, size_t{2}));
    return call_into(out, "mul", {arg(in[2]), arg(in[3])});
  };
  const Handle inputs[] = {trainable({1, 2}), trainable({10, 20})};
  Handle weights = vector({2, 3});
  topcell_tape* tape = open(new_cell());
  ok(topcell_custom_gradient(inputs, 2, add, output_times_seed, nullptr, nullptr, place(), 1));
  Handle loss = dot(last(), weights);
  EXPECT_THAT(elements_of(gradient(tape, loss, inputs[0], TOPCELL_GRADIENT_KEEP)), ElementsAre(22, 66));
  EXPECT_THAT(elements_of(gradient(tape, loss, inputs[1])), ElementsAre(0, 0));
  Handle two[2] = {};
  expect_invalid(topcell_custom_gradient(inputs, 2, add, add, nullptr, nullptr, two, 2), "left an output null");
}

TEST_F(CApi, TheHostSuppliesMemoryAndTakesTheLog) {
  const topcell_argument large = topcell_arg_integer("shape", 1 << 24);
  ok(topcell_set_pool_limit(1 << 20));
  expect_failure(call_into(place(), "zeros", {large}), TOPCELL_ERROR, "memory");
  ok(topcell_set_pool_limit(INT64_MAX));
  size_t asked = 0;
  const auto refuse = [](void* noted, size_t bytes) -> void* {
    *static_cast<size_t*>(noted) = std::max(bytes, *static_cast<size_t*>(noted));
    return nullptr;
  };
  ok(topcell_set_allocator(refuse, [](void*, void*, size_t) {}, &asked));
  expect_failure(call_into(place(), "zeros", {large}), TOPCELL_ERROR, "memory");
  ok(topcell_set_allocator(nullptr, nullptr, nullptr));
  EXPECT_GT(asked, 0);

  std::string log;
  ok(topcell_set_log_sink([](void* text, const char* line) { *static_cast<std::string*>(text) += line; }, &log,
                          nullptr));
  set_logs_retraces(true);
  step(new_cell(), 2);
  set_logs_retraces(false);
  ok(topcell_set_log_sink(nullptr, nullptr, nullptr));
  EXPECT_THAT(log, HasSubstr("c, step 1: recorded"));
  EXPECT_EQ(topcell_version(), version());
}

TEST_F(CApi, EachOptimizerStepsAsItsClassDoes) {
  const auto expect_same = [&]<class Options>(const char* rule, const std::vector<topcell_argument>& given,
                                              Options same) {
    Handle w = trainable({1, 2}), slope = vector({0.5, -3});
    const Tensor twin = parameter(tensor({1, 2}, {float64}));
    optim::FirstOrder<Options> reference(twin, same);
    topcell_optimizer* optimizer = nullptr;
    ok(topcell_optimizer_create(rule, &w, 1, given.data(), given.size(), &optimizer));
    for (int i = 0; i < 3; ++i) {
      ok(topcell_optimizer_step(optimizer, &w, &slope, 1));
      reference.step({twin, tensor({0.5, -3.0}, {float64})});
    }
    EXPECT_EQ(elements_of(w), doubles(twin)) << rule;
    topcell_optimizer_release(optimizer);
  };
  expect_same("sgd", {arg(0.1), arg(0.9), arg(0.2), arg(0.3)}, SGDOptions{0.1, 0.9, 0.2, 0.3});
  expect_same("adam", {arg(0.1), arg(0.8), arg(0.7), arg(0.01), arg(0.3)}, AdamOptions{0.1, {0.8, 0.7}, 0.01, 0.3});
  expect_same("adamw", {}, AdamWOptions{});
  expect_same("rmsprop", {topcell_arg_bool("centered", true), topcell_arg_real("momentum", 0.5)},
              RMSpropOptions{.momentum = 0.5, .centered = true});
}

TEST_F(CApi, AGroupInheritsWhatItDoesNotName) {
  const Handle both[] = {trainable({1}), trainable({1})}, slopes[] = {vector({2}), vector({2})};
  const topcell_argument decay = topcell_arg_real("weight_decay", 1), momentum = topcell_arg_real("momentum", 0.5);
  topcell_optimizer* sgd = nullptr;
  ok(topcell_optimizer_create("sgd", both, 1, &decay, 1, &sgd));
  ok(topcell_optimizer_set_lr(sgd, 0, 0.25));
  ok(topcell_optimizer_add_group(sgd, both + 1, 1, &momentum, 1));
  ok(topcell_optimizer_step(sgd, both, slopes, 2));
  EXPECT_THAT(elements_of(both[1]), ElementsAre(0.25));
  topcell_optimizer_release(sgd);
}

TEST_F(CApi, AttentionTakesItsArgumentsInPyTorchsOrder) {
  const topcell_argument x = arg(call("unsqueeze", {arg(vector({1, 3})), topcell_arg_integer(nullptr, 1)}));
  const topcell_argument no_mask = topcell_arg_none(nullptr), causal = topcell_arg_bool(nullptr, true);
  const char* attention = "scaled_dot_product_attention";
  EXPECT_THAT(elements_of(call(attention, {x, x, x, no_mask, arg(0.0), causal, arg(0.0)})), ElementsAre(1, 2));
  EXPECT_THAT(elements_of(call(attention, {x, x, x, no_mask, arg(1.0)})), ElementsAre(0, 0));

  const topcell_argument misplaced[] = {x, x, x, no_mask, causal};
  topcell_tensor* result = nullptr;
  EXPECT_NE(topcell_call(attention, misplaced, std::size(misplaced), &result, 1, nullptr), TOPCELL_OK);
  EXPECT_THAT(topcell_last_error(), ::testing::HasSubstr("give is_causal after it"));
}

TEST_F(CApi, AnOptimizerHasGroupsAndState) {
  const Handle both[] = {trainable({1}), trainable({1})}, slopes[] = {nullptr, vector({2})};
  const topcell_argument momentum = topcell_arg_real("momentum", 0.5);
  topcell_optimizer* sgd = nullptr;
  expect_invalid(topcell_optimizer_create("lion", both, 1, nullptr, 0, &sgd), "not 'lion'");
  expect_invalid(topcell_optimizer_create("adam", both, 1, &momentum, 1, &sgd), "no parameter 'momentum'");
  ok(topcell_optimizer_create("sgd", both, 1, nullptr, 0, &sgd));
  ok(topcell_optimizer_add_group(sgd, both + 1, 1, &momentum, 1));
  ok(topcell_optimizer_set_lr(sgd, 1, 0.25));
  double lr = 0;
  ok(topcell_optimizer_lr(sgd, 0, &lr));
  EXPECT_EQ(lr, 1e-3);
  EXPECT_EQ(topcell_optimizer_step(sgd, both, slopes, 1), TOPCELL_ERROR);
  ok(topcell_optimizer_step(sgd, both, slopes, 2));
  EXPECT_THAT(elements_of(both[0]), ElementsAre(1));
  EXPECT_THAT(elements_of(both[1]), ElementsAre(0.5));
  using State = std::map<std::string, std::vector<double>>;
  State state;
  const auto save = [](void* to, const char* name, Handle tensor) {
    (*static_cast<State*>(to))[name] = elements_of(tensor);
  };
  ok(topcell_optimizer_state(sgd, save, &state));
  EXPECT_THAT(state["1.momentum_buffer"], ElementsAre(2));
  topcell_optimizer_release(sgd);
}

}  // namespace
}  // namespace topcell::testing
