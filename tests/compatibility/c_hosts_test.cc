#include <topcell/c/files.h>

#include "c_fixture.h"

namespace {

static_assert(std::array<topcell_error_kind, 8>{TOPCELL_ERROR_VALUE, TOPCELL_ERROR_SHAPE, TOPCELL_ERROR_DTYPE,
                                                TOPCELL_ERROR_INDEX, TOPCELL_ERROR_FILE, TOPCELL_ERROR_ARGUMENT,
                                                TOPCELL_ERROR_MEMORY,
                                                TOPCELL_ERROR_CALLBACK} == std::array{0, 1, 2, 3, 4, 5, 6, 7});
static_assert(TOPCELL_KIND_GENERATOR == 9 && TOPCELL_KIND_TEXTS == 10 && sizeof(topcell_list) == 24);

TEST_F(KeptC, KindsAndLinesOfErrors) {
  int64_t size = 0;
  ok(topcell_set_location("model.py", 7));
  EXPECT_EQ(topcell_tensor_size(vector({1}), 3, &size), TOPCELL_ERROR);
  EXPECT_EQ(topcell_last_error_kind(), TOPCELL_ERROR_INDEX);
  EXPECT_THAT(topcell_last_error(), HasSubstr("(model.py:7)"));
  ok(topcell_set_location(nullptr, 0));
}

TEST_F(KeptC, SignaturesAndLists) {
  const topcell_op* unbind = nullptr;
  ok(topcell_op_find("unbind", &unbind));
  EXPECT_THAT(text_from(topcell_op_describe, unbind), HasSubstr(R"("results":"tensors")"));
  const topcell_argument input = topcell_arg_tensor("input", vector({1, 2, 3}));
  EXPECT_EQ(listed(topcell_op_call_list, unbind, &input, 1).size(), 3);
}

TEST_F(KeptC, ChangingAndSharingAParameter) {
  topcell_tensor* w = make(topcell_parameter, vector({1, 2}), nullptr);
  ok(topcell_tensor_set_name(w, "w"));
  ok(topcell_tensor_set_dtype(w, TOPCELL_FLOAT64));
  DLManagedTensorVersioned* managed = nullptr;
  ok(topcell_tensor_to_dlpack_versioned(w, &managed));
  topcell_tensor* shared = make(topcell_tensor_from_dlpack_versioned, managed);
  ok(topcell_tensor_copy_from(shared, vector({5})));
  EXPECT_THAT(elements_of(w), ElementsAre(5, 5));
  topcell_dtype dtype = TOPCELL_BOOL;
  size_t rank = 0;
  ok(topcell_tensor_type(shared, &dtype, &rank));
  EXPECT_TRUE(dtype == TOPCELL_FLOAT64 && rank == 1);
  topcell_tensor_info info{};
  ok(topcell_tensor_inspect(w, &info));
  EXPECT_STREQ(info.name, "w");
}

TEST_F(KeptC, Generators) {
  topcell_generator* generator = nullptr;
  ok(topcell_generator_create(5, &generator));
  const topcell_argument source = topcell_arg_generator("generator", generator);
  EXPECT_EQ(source.value.generator, generator);
  const auto draw = [&] { return elements_of(call("rand", {topcell_arg_integer(nullptr, 3), source})); };
  const std::vector<float> first = draw();
  EXPECT_EQ(first, tc::rand(3, {.generator = tc::Generator(5)}).to_vector<float>());
  topcell_tensor* state = make(topcell_generator_state, generator);
  topcell_tensor* saved = call("clone", {topcell_arg_tensor(nullptr, state)});
  const std::vector<float> second = draw();
  ok(topcell_generator_seed(generator, 5));
  EXPECT_EQ(draw(), first);
  draw();
  ok(topcell_tensor_copy_from(state, saved));
  EXPECT_EQ(draw(), second);
  topcell_generator_release(generator);
}

TEST_F(KeptC, ClippedGradients) {
  topcell_tensor* w = make(topcell_parameter, vector({0, 0}), "w");
  topcell_tensor* slope = vector({6, 8});
  topcell_gradients* gradients = nullptr;
  ok(topcell_gradients_create(&w, &slope, 1, &gradients));
  double norm = 0;
  ok(topcell_clip_grad_norm(gradients, 100, 2, &norm));
  EXPECT_EQ(norm, 10);
  ok(topcell_clip_grad_value(gradients, 7));
  EXPECT_THAT(elements_of(listed(topcell_gradients_values, gradients, true)[0]), ElementsAre(6, 7));
  topcell_gradients_release(gradients);
}

TEST_F(KeptC, AProfiledAndRecordedSparseStep) {
  const Folder folder;
  const int64_t shape[] = {2, 1};
  topcell_tensor* table = make(topcell_parameter, call("zeros", {topcell_arg_integers(nullptr, shape, 2)}), "table");
  const topcell_argument lr = topcell_arg_real("lr", 0.5), most = topcell_arg_integer("max_events", 100);
  topcell_optimizer* optimizer = nullptr;
  ok(topcell_optimizer_create("sparse_adam", &table, 1, &lr, 1, &optimizer));
  topcell_cell* cell = nullptr;
  ok(topcell_cell_create("train", nullptr, 0, &cell));
  topcell_profiler* profiler = nullptr;
  ok(topcell_profiler_start(&most, 1, &profiler));
  ok(topcell_start_recording((folder / "trace.jsonl").c_str(), 5));

  topcell_tensor* second = call("scalar", {topcell_arg_integer(nullptr, 1)});
  topcell_tape* tape = nullptr;
  ok(topcell_tape_open(cell, &second, 1, &tape));
  topcell_tensor* row = call("embedding", {topcell_arg_tensor(nullptr, second), topcell_arg_tensor(nullptr, table)});
  topcell_gradients* gradients = nullptr;
  ok(topcell_tape_gradients(tape, &row, nullptr, 1, &table, 1, 0, &gradients));
  ok(topcell_optimizer_apply(optimizer, gradients));
  EXPECT_THAT(elements_of(table), ElementsAre(0, testing::FloatNear(-0.5, 1e-5)));

  ok(topcell_stop_recording());
  ok(topcell_profiler_stop(profiler));
  ok(topcell_profiler_write_timeline(profiler, (folder / "timeline.json").c_str()));
  EXPECT_THAT(contents(folder / "timeline.json"), HasSubstr("embedding"));
  EXPECT_THAT(contents(folder / "trace.jsonl"), HasSubstr("train"));
  EXPECT_THAT(text_from(topcell_profiler_rows, profiler), HasSubstr(R"("part":"update")"));
  EXPECT_THAT(text_from(topcell_profiler_text, profiler), HasSubstr("backward"));
  EXPECT_THAT(text_from(topcell_cell_misses, cell), HasSubstr(R"("outcome":"recorded")"));
  EXPECT_THAT(text_from(topcell_cell_graphs, cell, true), HasSubstr(R"("forward":"topcell graph)"));
  topcell_profiler_release(profiler);
  topcell_gradients_release(gradients);
  topcell_tape_release(tape);
  topcell_cell_release(cell);
  topcell_optimizer_release(optimizer);
}

TEST_F(KeptC, FilesAndCheckpoints) {
  const Folder folder;
  const std::string path = folder / "net.safetensors", checkpoint = folder / "run.checkpoint";
  const char* const names[] = {"model.weight", "best"};
  topcell_tensor* const tensors[] = {vector({1, 2}), vector({3})};
  const char* const pair[] = {"epoch", "4"};
  const topcell_argument metadata = topcell_arg_texts("metadata", pair, 2);
  EXPECT_EQ(metadata.value.texts, pair);
  ok(topcell_write_tensors(path.c_str(), names, tensors, 2, &metadata, 1));
  EXPECT_EQ(text_from(topcell_read_metadata, path.c_str()), R"({"epoch":"4"})");
  EXPECT_EQ(listed(topcell_read_tensors, path.c_str()).size(), 2);

  const char* const short_names[] = {"weight", "bias"};
  topcell_tensor* const targets[] = {vector({0, 0}), vector({0})};
  const topcell_argument options[] = {topcell_arg_bool("strict", false), topcell_arg_text("prefix", "model.")};
  EXPECT_EQ(text_from(topcell_load_state, path.c_str(), short_names, targets, 2, options, 2),
            R"({"extra":[],"missing":["bias"]})");
  EXPECT_THAT(elements_of(targets[0]), ElementsAre(1, 2));

  ok(topcell_save_checkpoint(checkpoint.c_str(), names, tensors, 2));
  ok(topcell_load_checkpoint(checkpoint.c_str(), names, targets, 2));
  EXPECT_THAT(elements_of(targets[1]), ElementsAre(3));
}

}  // namespace
