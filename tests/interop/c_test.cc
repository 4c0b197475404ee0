#include <gmock/gmock.h>
#include <topcell/c.h>

#include <deque>
#include <map>
#include <thread>

#include "runtime/op_table.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Handle = topcell_tensor*;

void ok(topcell_status status) { EXPECT_EQ(status, TOPCELL_OK) << topcell_last_error(); }

void expect_failure(topcell_status status, topcell_status expected, const std::string& reason) {
  EXPECT_EQ(status, expected) << reason;
  EXPECT_THAT(topcell_last_error(), HasSubstr(reason));
}

void expect_invalid(topcell_status status, const std::string& reason) {
  expect_failure(status, TOPCELL_INVALID_ARGUMENT, reason);
}

topcell_argument arg(Handle tensor) { return topcell_arg_tensor(nullptr, tensor); }
topcell_argument arg(double number) { return topcell_arg_real(nullptr, number); }

topcell_status call_into(Handle* result, const char* name, const std::vector<topcell_argument>& arguments) {
  return topcell_call(name, arguments.data(), arguments.size(), result, 1, nullptr);
}

topcell_tensor_info info_of(Handle tensor) {
  topcell_tensor_info info{};
  ok(topcell_tensor_describe(tensor, &info));
  return info;
}

std::vector<double> elements_of(Handle tensor) {
  std::vector<double> elements(info_of(tensor).numel);
  ok(topcell_tensor_read(tensor, TOPCELL_FLOAT64, elements.size(), elements.data()));
  return elements;
}

void count_release(void* count) { ++*static_cast<int*>(count); }

/// Releases what the helpers made.
class CApi : public ::testing::Test {
 protected:
  void TearDown() override {
    for (topcell_tape* tape : tapes_) topcell_tape_release(tape);
    for (topcell_cell* cell : cells_) topcell_cell_release(cell);
    for (Handle tensor : tensors_) topcell_tensor_release(tensor);
  }

  /// A place for a result.
  Handle* place() { return &tensors_.emplace_back(); }
  Handle last() const { return tensors_.back(); }
  Handle vector(const std::vector<double>& elements) {
    const int64_t size = std::ssize(elements);
    ok(topcell_tensor_from_memory(elements.data(), TOPCELL_FLOAT64, &size, 1, place()));
    return last();
  }
  Handle trainable(const std::vector<double>& elements) {
    Handle value = vector(elements);
    ok(topcell_parameter(value, "w", place()));
    return last();
  }
  Handle call(const char* name, const std::vector<topcell_argument>& arguments) {
    ok(call_into(place(), name, arguments));
    return last();
  }
  Handle dot(Handle a, Handle b) { return call("sum", {arg(call("mul", {arg(a), arg(b)}))}); }
  topcell_cell* new_cell(const std::vector<topcell_argument>& options = {}) {
    ok(topcell_cell_create("c", options.data(), options.size(), &cells_.emplace_back()));
    return cells_.back();
  }
  topcell_tape* open(topcell_cell* cell = nullptr, const std::vector<Handle>& arguments = {}) {
    ok(topcell_tape_open(cell, arguments.data(), arguments.size(), &tapes_.emplace_back()));
    return tapes_.back();
  }
  topcell_status try_gradient(topcell_tape* tape, Handle output, Handle source, uint32_t flags = 0) {
    return topcell_tape_gradient(tape, &output, nullptr, 1, &source, 1, flags, place());
  }
  Handle gradient(topcell_tape* tape, Handle output, Handle source, uint32_t flags = 0) {
    ok(try_gradient(tape, output, source, flags));
    return last();
  }
  /// One step of `cell` on an argument of this size.
  topcell_outcome step(topcell_cell* cell, size_t size) {
    Handle x = vector(std::vector<double>(size, 3));
    topcell_tape* tape = open(cell, {x});
    ok(topcell_tape_watch(tape, &x, 1));
    EXPECT_EQ(elements_of(gradient(tape, dot(x, x), x)), std::vector<double>(size, 6));
    topcell_outcome outcome = TOPCELL_OUTCOME_NONE;
    ok(topcell_tape_outcome(tape, &outcome));
    return outcome;
  }

 private:
  std::deque<Handle> tensors_;
  std::vector<topcell_tape*> tapes_;
  std::vector<topcell_cell*> cells_;
};

TEST_F(CApi, DescribesWrapsAndExchangesTensors) {
  float memory[] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {3, 2}, strides[] = {1, 3};
  int released = 0;
  Handle wrapped = nullptr, back = nullptr;
  ok(topcell_tensor_wrap(memory, TOPCELL_FLOAT32, shape, strides, 2, false, &released, count_release, &wrapped));
  DLManagedTensor* managed = nullptr;
  ok(topcell_tensor_to_dlpack(wrapped, &managed));
  topcell_tensor_release(wrapped);
  ok(topcell_tensor_from_dlpack(managed, &back));
  const topcell_tensor_info info = info_of(back);
  EXPECT_EQ(info.data, memory);
  EXPECT_EQ(info.dtype, TOPCELL_FLOAT32);
  EXPECT_THAT(std::span(info.shape, info.rank), ElementsAre(3, 2));
  EXPECT_THAT(elements_of(back), ElementsAre(1, 4, 2, 5, 3, 6));
  ok(topcell_tensor_copy_from(back, vector({7, 8})));
  EXPECT_THAT(memory, ElementsAre(7, 7, 7, 8, 8, 8));
  EXPECT_EQ(released, 0);
  topcell_tensor_release(back);
  EXPECT_EQ(released, 1);

  expect_invalid(topcell_tensor_wrap(memory, 99, shape, nullptr, 2, true, &released, count_release, place()),
                 "99 is no dtype");
  expect_invalid(topcell_tensor_wrap(memory, 6, shape, nullptr, 2, true, &released, count_release, nullptr), "result");
  EXPECT_EQ(released, 3);
}

TEST_F(CApi, AParameterHasANameAndAnIdentity) {
  Handle w = trainable({1, 2});
  EXPECT_STREQ(info_of(w).name, "w");
  EXPECT_NE(info_of(w).id, info_of(call("detach", {arg(w)})).id);
  ok(topcell_parameter_set_trainable(w, false));
  EXPECT_TRUE(info_of(w).is_parameter && !info_of(w).is_trainable);
  char* text = nullptr;
  ok(topcell_tensor_text(w, &text));
  EXPECT_THAT(text, HasSubstr("[1. 2.]"));
  topcell_text_release(text);
}

TEST_F(CApi, ListsEveryOpWithItsParametersAndEachRefusesToRunOnNothing) {
  const topcell_op* const* ops = nullptr;
  size_t count = 0;
  ok(topcell_op_list(&ops, &count));
  ASSERT_EQ(count, op_table().ops.size());
  for (size_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    const char* const* parameters = nullptr;
    size_t parameter_count = 0;
    ok(topcell_op_signature(ops[i], &name, &parameters, &parameter_count));
    EXPECT_EQ(std::vector<std::string_view>(parameters, parameters + parameter_count),
              find_op(name)->parameter_names());
    const topcell_op* found = nullptr;
    ok(topcell_op_find(name, &found));
    EXPECT_EQ(found, ops[i]);
    expect_failure(topcell_op_call(found, nullptr, 0, place(), 1, nullptr), TOPCELL_ERROR, "is missing");
  }
}

TEST_F(CApi, EveryOpSurvivesArgumentsOfAnyKind) {
  const int64_t lists[] = {2, 2, -1, 0};
  Handle matrix = call("ones", {topcell_arg_integers(nullptr, lists, 2)});
  const topcell_argument choices[] = {arg(matrix),
                                      arg(matrix),
                                      arg(vector({})),
                                      arg(call("arange", {topcell_arg_integer(nullptr, 2)})),
                                      arg(0.5),
                                      topcell_arg_none(nullptr),
                                      topcell_arg_integer(nullptr, 0),
                                      topcell_arg_integer(nullptr, -1),
                                      topcell_arg_integer(nullptr, 2),
                                      topcell_arg_bool(nullptr, true),
                                      topcell_arg_text(nullptr, "{}"),
                                      topcell_arg_dtype(nullptr, TOPCELL_FLOAT16),
                                      topcell_arg_integers(nullptr, lists, 2),
                                      topcell_arg_integers(nullptr, lists, 4),
                                      topcell_arg_tensors(nullptr, &matrix, 1),
                                      topcell_arg_tensors(nullptr, nullptr, 0)};
  Draw draw;
  for (const OpEntry& entry : op_table().ops) {
    for (int trial = 0; trial < 60; ++trial) {
      std::vector<topcell_argument> arguments(1 + draw.bits() % entry.parameter_names().size());
      for (topcell_argument& argument : arguments) argument = choices[draw.bits() % std::size(choices)];
      if (call_into(place(), entry.name, arguments) == TOPCELL_OK) {
        ASSERT_NE(last(), nullptr) << entry.name;
      } else {
        ASSERT_TRUE(last() == nullptr && *topcell_last_error() != 0) << entry.name;
      }
    }
  }
}

TEST_F(CApi, NamesTheMistakeInACall) {
  Handle x = vector({1, 2, 3});
  const topcell_argument dim = topcell_arg_integer("dim", 0);
  expect_invalid(call_into(place(), "smu", {}), "topcell_call: no op is named 'smu'");
  expect_invalid(call_into(place(), "sum", {arg(x), topcell_arg_integer("axis", 0)}),
                 "sum(input, dim, keepdim) has no parameter 'axis'");
  expect_invalid(call_into(place(), "sum", {arg(x), dim, dim}), "'dim' twice");
  expect_invalid(call_into(place(), "sum", {dim, arg(x)}), "without a name after");
  expect_invalid(call_into(place(), "neg", {arg(x), arg(x)}), "too many");
  expect_invalid(call_into(place(), "neg", {arg(Handle())}), "argument 'input': the tensor is null");
  expect_invalid(call_into(place(), "neg", {{nullptr, 77, 0, {}}}), "77 is no kind");
  expect_failure(call_into(place(), "neg", {arg(1.0)}), TOPCELL_ERROR, "argument 'input' must be a tensor");
  expect_failure(call_into(place(), "add", {arg(x), arg(vector({1, 2}))}), TOPCELL_ERROR,
                 "add(float64[3], float64[2])");
  expect_failure(call_into(place(), "sum", {topcell_arg_integer("dim", 4)}), TOPCELL_ERROR,
                 "sum(dim=4): argument 'input'");
  std::thread([] { EXPECT_STREQ(topcell_last_error(), ""); }).join();
}

TEST_F(CApi, SaysHowManyResultsThereAre) {
  const topcell_argument x = arg(vector({1, 2, 3}));
  Handle parts[4] = {};
  size_t count = 0;
  expect_failure(topcell_call("unbind", &x, 1, parts, 2, &count), TOPCELL_WRONG_COUNT, "gives 3 results");
  expect_failure(topcell_call("unbind", &x, 1, parts, 4, nullptr), TOPCELL_WRONG_COUNT, "gives 3 results");
  EXPECT_EQ(count, 3);
  EXPECT_EQ(parts[0], nullptr);
  ok(topcell_call("unbind", &x, 1, parts, 4, &count));
  EXPECT_THAT(elements_of(call("stack", {topcell_arg_tensors("tensors", parts, count)})), ElementsAre(1, 2, 3));
  for (Handle part : parts) topcell_tensor_release(part);
}

template <class Result, class... Parameters>
void expect_zeros_are_refused(Result (*function)(Parameters...)) {
  EXPECT_EQ(function(Parameters()...), TOPCELL_INVALID_ARGUMENT);
  EXPECT_THAT(topcell_last_error(), HasSubstr("is null"));
}

TEST_F(CApi, NullIsAnError) {
  [](auto... functions) {
    (expect_zeros_are_refused(functions), ...);
  }(topcell_tensor_from_memory, topcell_tensor_wrap, topcell_tensor_from_dlpack, topcell_tensor_to_dlpack,
    topcell_tensor_describe, topcell_tensor_item, topcell_tensor_read, topcell_tensor_text, topcell_tensor_copy_from,
    topcell_tensor_mark_written, topcell_parameter, topcell_buffer, topcell_parameter_set_trainable, topcell_op_find,
    topcell_op_list, topcell_op_signature, topcell_op_call, topcell_call, topcell_index, topcell_index_put,
    topcell_index_update, topcell_random_state, topcell_set_random_state, topcell_cell_create, topcell_cell_set_inputs,
    topcell_cell_declare, topcell_cell_abstract, topcell_cell_seal, topcell_cell_clear, topcell_cell_stats,
    topcell_cell_stats_text, topcell_cell_explain, topcell_cell_on_miss, topcell_tape_open, topcell_tape_watch,
    topcell_tape_tracks, topcell_tape_gradient, topcell_tape_finish, topcell_tape_outcome, topcell_tape_node_count,
    topcell_hook, topcell_custom_gradient, topcell_optimizer_create, topcell_optimizer_add_group,
    topcell_optimizer_step, topcell_optimizer_lr, topcell_optimizer_set_lr, topcell_optimizer_state,
    topcell_thread_count, topcell_pool_bytes);
  Handle none = nullptr;
  expect_invalid(topcell_tape_watch(open(), &none, 1), "entry 0 of tensors is null");
  expect_invalid(topcell_tape_watch(open(), nullptr, 1), "tensors is null");
  expect_invalid(topcell_tensor_item(vector({1}), nullptr), "result is null");
  double room = 0;
  expect_failure(topcell_tensor_read(vector({1, 2}), TOPCELL_FLOAT64, 1, &room), TOPCELL_WRONG_COUNT, "float64[2]");
}

TEST_F(CApi, CreatesAndDraws) {
  const topcell_argument three = topcell_arg_integer(nullptr, 3), int32s = topcell_arg_dtype("dtype", TOPCELL_INT32);
  EXPECT_THAT(elements_of(call("arange", {three})), ElementsAre(0, 1, 2));
  EXPECT_THAT(elements_of(call("arange", {topcell_arg_integer("end", 2)})), ElementsAre(0, 1));
  EXPECT_THAT(elements_of(call("arange", {arg(1.5), three, arg(0.5)})), ElementsAre(1.5, 2, 2.5));
  EXPECT_THAT(elements_of(call("linspace", {arg(0.0), arg(1.0), three})), ElementsAre(0, 0.5, 1));
  EXPECT_THAT(elements_of(call("eye", {topcell_arg_integer("n", 2)})), ElementsAre(1, 0, 0, 1));
  EXPECT_THAT(elements_of(call("full", {three, arg(2.5), int32s})), ElementsAre(2, 2, 2));
  EXPECT_EQ(info_of(call("randperm", {three, int32s})).dtype, TOPCELL_INT32);

  ok(topcell_manual_seed(7));
  ok(topcell_random_state(place()));
  Handle state = last();
  const std::vector<double> drawn = elements_of(call("randn_like", {arg(vector({0, 0}))}));
  ok(topcell_set_random_state(state));
  EXPECT_EQ(doubles(randn(2, {float64})), drawn);
}

TEST_F(CApi, IndexesAsNumPyDoes) {
  Handle x = vector({1, 2, 3, 4}), nine = vector({9});
  const topcell_index_entry reversed[] = {{TOPCELL_INDEX_NEW_AXIS, 0, 0, 0, nullptr},
                                          {TOPCELL_INDEX_SLICE, TOPCELL_OPEN, 0, -2, nullptr}};
  const topcell_index_entry large{TOPCELL_INDEX_TENSOR, 0, 0, 0, call("gt", {arg(x), arg(2.5)})};
  const topcell_index_entry first{TOPCELL_INDEX_INTEGER, -4, 0, 0, nullptr};
  ok(topcell_index(x, reversed, 2, place()));
  EXPECT_EQ(info_of(last()).rank, 2);
  EXPECT_THAT(elements_of(last()), ElementsAre(4, 2));
  ok(topcell_index_update(x, &large, 1, nine, true, place()));
  EXPECT_THAT(elements_of(last()), ElementsAre(1, 2, 12, 13));
  ok(topcell_index_put(x, &first, 1, nine, false));
  EXPECT_THAT(elements_of(x), ElementsAre(9, 2, 3, 4));
}

TEST_F(CApi, BatchNormMovesPlainRunningStatistics) {
  const int64_t column[] = {2, 1};
  Handle x = call("reshape", {arg(vector({10, 30})), topcell_arg_integers(nullptr, column, 2)}), mean = vector({0});
  call("batch_norm", {arg(x), arg(mean), arg(vector({1})), topcell_arg_bool("training", true)});
  EXPECT_THAT(elements_of(mean), ElementsAre(2));
}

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
  EXPECT_EQ(gradient(tape, total, unused, TOPCELL_GRADIENT_KEEP), nullptr);
  EXPECT_THAT(elements_of(gradient(tape, total, unused, TOPCELL_GRADIENT_KEEP | TOPCELL_GRADIENT_ZEROS)),
              ElementsAre(0));
  expect_invalid(try_gradient(tape, total, w, 8), "8 is no flag");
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
  const auto refuse = [](size_t bytes, void* noted) -> void* {
    *static_cast<size_t*>(noted) = std::max(bytes, *static_cast<size_t*>(noted));
    return nullptr;
  };
  ok(topcell_set_allocator(refuse, [](void*, size_t, void*) {}, &asked));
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
