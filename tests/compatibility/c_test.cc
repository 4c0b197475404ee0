#include "c_fixture.h"

namespace {

// Bindings copy these numbers and layouts.
static_assert(std::array<int, 5>{TOPCELL_OK, TOPCELL_ERROR, TOPCELL_INVALID_ARGUMENT, TOPCELL_WRONG_COUNT,
                                 TOPCELL_CALLBACK_FAILED} == std::array{0, 1, 2, 3, 4});
static_assert(std::array<topcell_dtype, 8>{TOPCELL_BOOL, TOPCELL_UINT8, TOPCELL_INT32, TOPCELL_INT64, TOPCELL_FLOAT16,
                                           TOPCELL_BFLOAT16, TOPCELL_FLOAT32,
                                           TOPCELL_FLOAT64} == std::array{0, 1, 2, 3, 4, 5, 6, 7});
static_assert(std::array<int, 9>{TOPCELL_KIND_NONE, TOPCELL_KIND_TENSOR, TOPCELL_KIND_TENSORS, TOPCELL_KIND_BOOL,
                                 TOPCELL_KIND_INTEGER, TOPCELL_KIND_REAL, TOPCELL_KIND_INTEGERS, TOPCELL_KIND_TEXT,
                                 TOPCELL_KIND_DTYPE} == std::array{0, 1, 2, 3, 4, 5, 6, 7, 8});
static_assert(std::array<int, 5>{TOPCELL_INDEX_INTEGER, TOPCELL_INDEX_SLICE, TOPCELL_INDEX_NEW_AXIS,
                                 TOPCELL_INDEX_ELLIPSIS, TOPCELL_INDEX_TENSOR} == std::array{0, 1, 2, 3, 4});
static_assert(std::array<topcell_outcome, 5>{TOPCELL_OUTCOME_NONE, TOPCELL_OUTCOME_REUSED, TOPCELL_OUTCOME_INTERPRETED,
                                             TOPCELL_OUTCOME_RECORDED,
                                             TOPCELL_OUTCOME_REBUILT} == std::array{0, 1, 2, 3, 4});
static_assert(std::array<int, 6>{TOPCELL_GRADIENT_KEEP, TOPCELL_GRADIENT_DIFFERENTIABLE, TOPCELL_GRADIENT_ZEROS,
                                 TOPCELL_MAX_RANK, TOPCELL_UNKNOWN,
                                 TOPCELL_UNKNOWN_RANK} == std::array{1, 2, 4, 8, -1, -2});
static_assert(TOPCELL_GRADIENT_ALLOW_UNREACHED == 8);
static_assert(std::array<int64_t, 1>{TOPCELL_OPEN} == std::array<int64_t, 1>{INT64_MIN});
static_assert(sizeof(topcell_tensor_info) == 176 && sizeof(topcell_argument) == 32 &&
              sizeof(topcell_index_entry) == 40);
static_assert(sizeof(topcell_stats) == 72 && sizeof(topcell_symbol) == 48 && sizeof(topcell_spec) == 96);

TEST_F(KeptC, Tensors) {
  topcell_tensor* w = make(topcell_parameter, vector({1, 2}), "w");
  ok(topcell_parameter_set_trainable(w, false));
  ok(topcell_tensor_copy_from(w, vector({5})));
  ok(topcell_tensor_mark_written(w));
  ok(topcell_tensor_promise_unchanged(w));
  topcell_tensor_info info;
  ok(topcell_tensor_describe(keep(topcell_tensor_retain(w)), &info));
  EXPECT_TRUE(info.id != 0 && static_cast<float*>(info.data)[1] == 5 && info.dtype == TOPCELL_FLOAT32);
  EXPECT_TRUE(info.rank == 1 && info.shape[0] == 2 && info.strides[0] == 1 && info.name == std::string("w"));
  EXPECT_TRUE(info.is_contiguous && !info.is_read_only && info.is_parameter && !info.is_trainable);

  double item = 0;
  ok(topcell_tensor_item(make(topcell_buffer, vector({3}), nullptr), &item));
  EXPECT_EQ(item, 3);
  char* text = nullptr;
  ok(topcell_tensor_text(w, &text));
  EXPECT_THAT(taken(text), HasSubstr("5"));
  EXPECT_EQ(topcell_tensor_item(nullptr, &item), TOPCELL_INVALID_ARGUMENT);
}

TEST_F(KeptC, SharedMemory) {
  const float elements[] = {1, 2, 3};
  const int64_t two = 2;
  int releases = 0;
  topcell_tensor* wrapped = nullptr;
  ok(topcell_tensor_wrap(elements, TOPCELL_FLOAT32, &two, &two, 1, true, &releases, count_release, &wrapped));
  EXPECT_THAT(elements_of(wrapped), ElementsAre(1, 3));
  topcell_tensor_release(wrapped);
  EXPECT_EQ(releases, 1);

  DLManagedTensor* managed = nullptr;
  ok(topcell_tensor_to_dlpack(vector({4}), &managed));
  EXPECT_THAT(elements_of(make(topcell_tensor_from_dlpack, managed)), ElementsAre(4));
}

TEST_F(KeptC, Arguments) {
  topcell_tensor* x = vector({1});
  const int64_t size = 2;
  EXPECT_TRUE(topcell_arg_integer("a", 3).value.integer == 3 && topcell_arg_real("a", 0.5).value.real == 0.5);
  EXPECT_TRUE(topcell_arg_tensors("a", &x, 1).value.tensors == &x &&
              topcell_arg_integers("a", &size, 1).value.integers == &size);
  EXPECT_STREQ(topcell_arg_text("a", "mean").value.text, "mean");
}

TEST_F(KeptC, Ops) {
  topcell_tensor* both[] = {vector({1}), vector({2})};
  const int64_t shape[] = {2};
  topcell_tensor* x = call("cat", {topcell_arg_tensors(nullptr, both, 2), topcell_arg_integer("dim", 0)});
  EXPECT_THAT(elements_of(call("full", {topcell_arg_integers(nullptr, shape, 1), topcell_arg_real(nullptr, 2.5),
                                        topcell_arg_dtype("dtype", TOPCELL_INT32)})),
              ElementsAre(2, 2));
  const topcell_argument input{.name = "input", .kind = TOPCELL_KIND_TENSOR, .count = 0, .value = {.tensor = x}};
  EXPECT_THAT(elements_of(call("sum", {input, topcell_arg_none("dim"), topcell_arg_bool("keepdim", true)})),
              ElementsAre(3));
  EXPECT_THAT(elements_of(call(
                  "l1_loss", {input, topcell_arg_tensor("target", times(x, x)), topcell_arg_text("reduction", "sum")})),
              ElementsAre(2));

  const topcell_op* unbind = nullptr;
  const topcell_op* const* ops = nullptr;
  const char* name = nullptr;
  const char* const* parameters = nullptr;
  size_t count = 0;
  ok(topcell_op_find("unbind", &unbind));
  ok(topcell_op_list(&ops, &count));
  EXPECT_THAT(std::vector(ops, ops + count), testing::Contains(unbind));
  ok(topcell_op_signature(unbind, &name, &parameters, &count));
  EXPECT_TRUE(name == std::string("unbind") && count >= 2 && parameters[1] == std::string("dim"));
  EXPECT_EQ(topcell_op_call(unbind, &input, 1, both, 1, &count), TOPCELL_WRONG_COUNT);
  ok(topcell_op_call(unbind, &input, 1, both, count, nullptr));
  EXPECT_THAT(elements_of(times(keep(both[0]), keep(both[1]))), ElementsAre(2));
}

TEST_F(KeptC, SubscriptsAndDraws) {
  topcell_tensor* x = vector({1, 2, 3});
  const topcell_index_entry tail{
      .kind = TOPCELL_INDEX_SLICE, .start = 1, .end = TOPCELL_OPEN, .step = 1, .tensor = nullptr};
  ok(topcell_index_put(x, &tail, 1, vector({10}), true));
  EXPECT_THAT(elements_of(make(topcell_index, x, &tail, 1)), ElementsAre(12, 13));
  EXPECT_THAT(elements_of(make(topcell_index_update, x, &tail, 1, vector({0}), false)), ElementsAre(1, 0, 0));

  ok(topcell_manual_seed(3));
  topcell_tensor* state = make(topcell_random_state);
  topcell_tensor* drawn = call("rand", {topcell_arg_integer(nullptr, 2)});
  ok(topcell_set_random_state(state));
  EXPECT_EQ(elements_of(call("rand", {topcell_arg_integer(nullptr, 2)})), elements_of(drawn));
}

TEST_F(KeptC, Cells) {
  const topcell_argument budget = topcell_arg_integer("budget", 1 << 20);
  topcell_cell* cell = nullptr;
  ok(topcell_cell_create("train", &budget, 1, &cell));
  const topcell_symbol odd{.dim = 0, .name = "n", .min = 1, .max = 9, .divisor = 2, .remainder = 1};
  topcell_spec spec{
      .dtype = TOPCELL_FLOAT32, .rank = 1, .shape = {TOPCELL_UNKNOWN}, .symbols = &odd, .symbol_count = 1};
  ok(topcell_cell_set_inputs(cell, &spec, 1));
  topcell_tensor* even = vector({1, 2});
  EXPECT_EQ(topcell_cell_declare(cell, &even, 1), TOPCELL_ERROR);
  std::string reasons;
  const topcell_miss_function note = [](void* text, topcell_outcome, const char* reason) {
    *static_cast<std::string*>(text) += reason;
  };
  ok(topcell_cell_on_miss(cell, note, &reasons, nullptr));

  topcell_tensor* w = make(topcell_parameter, vector({1}), nullptr);
  topcell_outcome outcome = TOPCELL_OUTCOME_NONE;
  for (topcell_tensor* x : {vector({6}), vector({1, 2, 3})}) {
    topcell_tape* tape = nullptr;
    ok(topcell_tape_open(cell, &x, 1, &tape));
    EXPECT_THAT(elements_of(gradient(tape, call("sum", {topcell_arg_tensor(nullptr, times(x, w))}), w)),
                ElementsAre(6));
    ok(topcell_tape_outcome(tape, &outcome));
    topcell_tape_release(tape);
    ok(topcell_cell_seal(cell, true));
  }
  EXPECT_EQ(outcome, TOPCELL_OUTCOME_REUSED);
  ok(topcell_cell_abstract(cell, 0, &spec));
  EXPECT_EQ(spec.shape[0], TOPCELL_UNKNOWN);

  topcell_stats stats;
  ok(topcell_cell_stats(cell, &stats));
  EXPECT_THAT((tc::Ints{stats.steps, stats.recorded, stats.rebuilt, stats.reused, stats.interpreted, stats.evictions}),
              ElementsAre(2, 1, 0, 1, 0, 0));
  EXPECT_TRUE(stats.top_cells > 0 && stats.bytes > 0 && stats.build_seconds > 0);
  char* text = nullptr;
  ok(topcell_cell_explain(cell, &text));
  EXPECT_EQ(taken(text), reasons + '\n');
  ok(topcell_cell_clear(cell));
  ok(topcell_cell_stats_text(cell, &text));
  EXPECT_EQ(taken(text), "train: 0 steps, 0 recorded, 0 rebuilt, 0 reused, 0 interpreted\n");
  topcell_cell_release(cell);
}

TEST_F(KeptC, Tapes) {
  topcell_tensor* x = vector({3});
  topcell_tape* tape = nullptr;
  ok(topcell_tape_open(nullptr, nullptr, 0, &tape));
  ok(topcell_tape_watch(tape, &x, 1));
  topcell_tensor* square = times(x, x);
  ok(topcell_pause());
  topcell_tensor* unseen = times(x, x);
  ok(topcell_resume());
  bool is_tracked = true;
  int64_t nodes = 0;
  ok(topcell_tape_tracks(tape, unseen, &is_tracked));
  ok(topcell_tape_node_count(tape, &nodes));
  EXPECT_TRUE(!is_tracked && nodes == 1);
  topcell_tensor* slope = gradient(tape, square, x, TOPCELL_GRADIENT_DIFFERENTIABLE);
  ok(topcell_tape_finish(tape));
  EXPECT_THAT(elements_of(gradient(tape, slope, x)), ElementsAre(2));
  topcell_tape_release(tape);
}

TEST_F(KeptC, Callbacks) {
  const topcell_callback give_context = [](void* given, topcell_tensor* const*, size_t, topcell_tensor** results,
                                           size_t) {
    results[0] = topcell_tensor_retain(static_cast<topcell_tensor*>(given));
    return topcell_status{TOPCELL_OK};
  };
  const topcell_callback refuse = [](void*, topcell_tensor* const*, size_t, topcell_tensor**, size_t) {
    return topcell_fail("refused");
  };
  topcell_tensor* x = make(topcell_parameter, vector({3}), nullptr);
  topcell_tape* tape = nullptr;
  ok(topcell_tape_open(nullptr, nullptr, 0, &tape));
  topcell_tensor* hooked = make(topcell_hook, x, give_context, vector({7}), nullptr);
  topcell_tensor* y = nullptr;
  ok(topcell_custom_gradient(&x, 1, give_context, give_context, vector({5}), nullptr, &y, 1));
  EXPECT_THAT(elements_of(gradient(tape, times(hooked, keep(y)), x)), ElementsAre(12));
  topcell_tape_release(tape);
  EXPECT_EQ(topcell_custom_gradient(&x, 1, refuse, refuse, nullptr, nullptr, &y, 1), TOPCELL_CALLBACK_FAILED);
  EXPECT_THAT(topcell_last_error(), HasSubstr("refused"));
}

TEST_F(KeptC, Optimizers) {
  topcell_tensor* weights[] = {make(topcell_parameter, vector({1}), nullptr),
                               make(topcell_parameter, vector({1}), nullptr)};
  topcell_tensor* gradients[] = {vector({2}), vector({2})};
  const topcell_argument rate = topcell_arg_real("lr", 0.25);
  topcell_optimizer* sgd = nullptr;
  ok(topcell_optimizer_create("sgd", weights, 1, &rate, 1, &sgd));
  ok(topcell_optimizer_add_group(sgd, weights + 1, 1, nullptr, 0));
  double lr = 0;
  ok(topcell_optimizer_lr(sgd, 0, &lr));
  ok(topcell_optimizer_set_lr(sgd, 1, 4 * lr));
  ok(topcell_optimizer_step(sgd, weights, gradients, 2));
  EXPECT_THAT(elements_of(times(weights[0], weights[1])), ElementsAre(-0.5));

  std::vector<std::string> names;
  const topcell_state_function note = [](void* list, const char* name, topcell_tensor*) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
  };
  ok(topcell_optimizer_state(sgd, note, &names));
  EXPECT_THAT(names, testing::IsSupersetOf({"lr.0", "1.step"}));
  topcell_optimizer_release(sgd);
}

TEST_F(KeptC, Process) {
  EXPECT_EQ(topcell_version(), tc::version());
  int threads = 0;
  ok(topcell_thread_count(&threads));
  ok(topcell_set_thread_count(threads));
  EXPECT_EQ(threads, tc::thread_count());

  const topcell_allocate_function allocate = [](void*, size_t) -> void* { return nullptr; };
  const topcell_deallocate_function deallocate = [](void*, void*, size_t) {};
  const topcell_argument large = topcell_arg_integer(nullptr, 1 << 26);
  topcell_tensor* zeros = nullptr;
  ok(topcell_set_allocator(allocate, deallocate, nullptr));
  EXPECT_EQ(topcell_call("zeros", &large, 1, &zeros, 1, nullptr), TOPCELL_ERROR);
  ok(topcell_set_allocator(nullptr, nullptr, nullptr));
  int64_t bytes = 0;
  ok(topcell_release_pool());
  ok(topcell_pool_bytes(&bytes));
  ok(topcell_set_pool_limit(bytes));
  EXPECT_EQ(topcell_call("zeros", &large, 1, &zeros, 1, nullptr), TOPCELL_ERROR);
  ok(topcell_set_pool_limit(INT64_MAX));

  int releases = 0;
  const topcell_log_function sink = [](void*, const char*) {};
  ok(topcell_set_log_sink(sink, &releases, count_release));
  ok(topcell_set_log_sink(nullptr, nullptr, nullptr));
  EXPECT_EQ(releases, 1);
}

}  // namespace
