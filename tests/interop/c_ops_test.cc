#include <thread>

#include "runtime/dispatch/op_table.h"
#include "tests/interop/c_fixture.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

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

}  // namespace
}  // namespace topcell::testing
