#include <topcell/c/files.h>

#include <thread>

#include "tests/interop/c_fixture.h"
#include "tests/support/scratch_folder.h"

namespace topcell::testing {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

TEST_F(CApi, TellsKindsOfErrorApart) {
  Handle x = vector({1, 2, 3}), positions = call("arange", {topcell_arg_integer(nullptr, 5)});
  const auto integer = [](int64_t number) { return topcell_arg_integer(nullptr, number); };
  const auto fails = [&](topcell_error_kind kind, const char* op, const std::vector<topcell_argument>& arguments) {
    expect_kind(call_into(place(), op, arguments), kind, op);
  };
  fails(TOPCELL_ERROR_SHAPE, "add", {arg(x), arg(vector({1, 2}))});
  fails(TOPCELL_ERROR_SHAPE, "matmul", {arg(x), arg(vector({1, 2}))});
  fails(TOPCELL_ERROR_SHAPE, "reshape", {arg(x), integer(2)});
  fails(TOPCELL_ERROR_SHAPE, "conv2d", {arg(x), arg(x)});
  fails(TOPCELL_ERROR_SHAPE, "mse_loss", {arg(x), arg(vector({1, 2}))});
  fails(TOPCELL_ERROR_DTYPE, "bitwise_not", {arg(x)});
  fails(TOPCELL_ERROR_DTYPE, "mean", {arg(positions)});
  fails(TOPCELL_ERROR_DTYPE, "index_select", {arg(x), integer(0), arg(x)});
  fails(TOPCELL_ERROR_DTYPE, "where", {arg(x), arg(x), arg(x)});
  fails(TOPCELL_ERROR_INDEX, "sum", {arg(x), integer(4)});
  fails(TOPCELL_ERROR_INDEX, "select", {arg(x), integer(0), integer(3)});
  fails(TOPCELL_ERROR_INDEX, "index_select", {arg(x), integer(0), arg(positions)});
  fails(TOPCELL_ERROR_VALUE, "dropout", {arg(x), arg(2.0)});
  fails(TOPCELL_ERROR_VALUE, "gelu", {arg(x), topcell_arg_text(nullptr, "roughly")});
  fails(TOPCELL_ERROR_ARGUMENT, "neg", {arg(1.0)});
  fails(TOPCELL_ERROR_ARGUMENT, "add", {arg(x)});
  fails(TOPCELL_ERROR_ARGUMENT, "neg", {arg(x), arg(x)});
  const bool flag = true;
  expect_kind(topcell_tensor_from_memory(&flag, TOPCELL_BOOL, std::vector<int64_t>(9, 1).data(), 9, place()),
              TOPCELL_ERROR_SHAPE, "at most 8 dimensions");
  ok(topcell_set_pool_limit(1 << 20));
  expect_kind(call_into(place(), "zeros", {integer(1 << 28)}), TOPCELL_ERROR_MEMORY, "out of memory");
  ok(topcell_set_pool_limit(INT64_MAX));
}

TEST_F(CApi, ABadFileIsAnErrorOfItsOwnKind) {
  const ScratchFolder folder;
  const char* name = "x";
  Handle x = vector({1});
  topcell_list* list = nullptr;
  topcell_function* graph = nullptr;
  for (const std::string& path :
       {folder.path() + "/missing.npz", folder.write("empty.pt", ""), folder.write("words.safetensors", "some words"),
        folder.write("cut.npy", "\x93NUMPY\x01"), folder.write("cut.npz", "PK\x03\x04 and no more")}) {
    expect_kind(topcell_read_tensors(path.c_str(), &list), TOPCELL_ERROR_FILE, path);
    expect_kind(topcell_load_state(path.c_str(), &name, &x, 1, nullptr, 0, nullptr), TOPCELL_ERROR_FILE, path);
    expect_kind(topcell_load_checkpoint(path.c_str(), &name, &x, 1), TOPCELL_ERROR_FILE, path);
    expect_kind(topcell_graph_read(path.c_str(), nullptr, &graph), TOPCELL_ERROR_FILE, path);
  }
  const std::string nowhere = folder.path() + "/no/folder/x.safetensors";
  expect_kind(topcell_write_tensors(nowhere.c_str(), &name, &x, 1, nullptr, 0), TOPCELL_ERROR_FILE, nowhere);
  EXPECT_TRUE(!list && !graph);
}

TEST_F(CApi, ACheckpointIsOneThatCppLoads) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/run";
  const char* const names[] = {"model.bias", "best", "model.weight"};
  const int64_t shape[] = {1, 2};
  const Handle tensors[] = {vector({5}), vector({7}),
                            call("reshape", {arg(vector({1, 2})), topcell_arg_integers(nullptr, shape, 2)})};
  ok(topcell_save_checkpoint(path.c_str(), names, tensors, 3));
  nn::Linear model(2, 1);
  const Tensor best = zeros(1);
  Checkpoint({{"model", model}, {"best", best}}).load(path);
  EXPECT_EQ(doubles(model(ones(2)) + best), std::vector<double>{15});
  const char* const twice[] = {"best", "best"};
  expect_failure(topcell_save_checkpoint(path.c_str(), twice, tensors, 2), TOPCELL_ERROR, "best");
}

TEST_F(CApi, ErrorsAndMissesNameTheHostsLine) {
  Handle w = trainable({1, 2});
  topcell_cell* cell = new_cell();
  for (const char* activation : {"relu", "tanh"}) {
    topcell_tape* tape = open(cell);
    ok(topcell_set_location(std::string("/some/folder/of/the/user/model.py").c_str(), 12));
    Handle hidden = call(activation, {arg(w)});
    ok(topcell_set_location("train.py", 30));
    gradient(tape, call("sum", {arg(hidden)}), w);
  }
  EXPECT_THAT(text_from(topcell_cell_explain, cell), HasSubstr("(model.py:12): was relu, is tanh"));
  EXPECT_THAT(text_from(topcell_cell_misses, cell), HasSubstr(R"("file":"/some/folder/of/the/user/model.py")"));

  const auto message = [&] {
    EXPECT_EQ(call_into(place(), "neg", {}), TOPCELL_ERROR);
    return std::string(topcell_last_error());
  };
  EXPECT_THAT(message(), EndsWith("is missing (train.py:30)"));
  std::thread([&] { EXPECT_THAT(message(), EndsWith("is missing")); }).join();
  ok(topcell_set_location(nullptr, 0));
  EXPECT_THAT(message(), EndsWith("is missing"));
}

TEST_F(CApi, RefusesOptionsAndGeneratorsThatDoNotFit) {
  topcell_generator* generator = nullptr;
  ok(topcell_generator_create(1, &generator));
  const topcell_argument x = arg(vector({1}));
  expect_invalid(call_into(place(), "neg", {x, topcell_arg_generator("generator", generator)}),
                 "has no parameter 'generator'");
  expect_invalid(call_into(place(), "rand_like", {x, topcell_arg_generator(nullptr, generator)}), "takes no generator");
  expect_invalid(call_into(place(), "rand_like", {x, topcell_arg_generator("generator", nullptr)}), "is null");
  expect_invalid(call_into(place(), "rand_like", {x, topcell_arg_real("generator", 1)}), "a 'generator' that is none");
  call("rand_like", {x, topcell_arg_none("generator")});
  topcell_generator_release(generator);

  const auto write = [](topcell_argument option) {
    return topcell_write_tensors("unwritten.safetensors", nullptr, nullptr, 0, &option, 1);
  };
  const char* const texts[] = {"key", nullptr};
  expect_invalid(write(topcell_arg_texts("metadata", texts, 1)), "key 'key' has no value");
  expect_invalid(write(topcell_arg_texts("metadata", texts, 2)), "entry 1 of the list of texts is null");
  expect_invalid(write(topcell_arg_texts("compress", texts, 1)), "'compress': it takes no list of texts");
  expect_kind(write(topcell_arg_real("shard_bytes", 0.5)), TOPCELL_ERROR_ARGUMENT, "'shard_bytes' must be an integer");
}

TEST_F(CApi, ACallKeepsNoReferenceHoweverItEnds) {
  int released = 0;
  const float element = 1;
  Handle x = nullptr;
  ok(topcell_tensor_wrap(&element, TOPCELL_FLOAT32, nullptr, nullptr, 0, true, &released, count_release, &x));
  const topcell_argument named = topcell_arg_tensor("other", x);
  call("add", {named, topcell_arg_tensor("input", x)});
  call("stack", {topcell_arg_tensors(nullptr, &x, 1)});
  expect_invalid(call_into(place(), "add", {named, topcell_arg_tensor("input", nullptr)}), "is null");
  expect_invalid(call_into(place(), "add", {arg(x), named, named}), "twice");
  EXPECT_EQ(released, 0);
  topcell_tensor_release(x);
  EXPECT_EQ(released, 1);
}

TEST_F(CApi, NullIsAnErrorForFunctionsFilesAndRecords) {
  [](auto... functions) {
    (expect_zeros_are_refused(functions), ...);
  }(topcell_tensor_from_dlpack_versioned, topcell_tensor_to_dlpack_versioned, topcell_tensor_inspect,
    topcell_tensor_type, topcell_tensor_size, topcell_tensor_set_name, topcell_tensor_set_dtype, topcell_list_create,
    topcell_generator_create, topcell_generator_seed, topcell_generator_state, topcell_op_describe,
    topcell_op_call_list, topcell_cell_misses, topcell_tape_gradients, topcell_gradients_create,
    topcell_gradients_values, topcell_clip_grad_norm, topcell_clip_grad_value, topcell_optimizer_apply,
    topcell_optimizer_state_list, topcell_optimizer_minimize, topcell_profiler_start, topcell_profiler_stop,
    topcell_profiler_rows, topcell_profiler_text, topcell_profiler_write_timeline, topcell_start_recording,
    topcell_read_tensors, topcell_read_metadata, topcell_write_tensors, topcell_load_state, topcell_save_checkpoint,
    topcell_load_checkpoint, topcell_function_create, topcell_function_call, topcell_with_gradient, topcell_checkpoint,
    topcell_jit, topcell_jit_set_inputs, topcell_jit_clear, topcell_jit_traces, topcell_jit_stats, topcell_jit_misses,
    topcell_mode_create, topcell_mode_get, topcell_mode_set, topcell_scan, topcell_while_loop, topcell_cond,
    topcell_vmap, topcell_grad, topcell_jacfwd, topcell_jacrev, topcell_jacobian, topcell_hessian, topcell_vjp,
    topcell_jvp, topcell_hvp, topcell_gradcheck, topcell_graph_parse, topcell_graph_read, topcell_graph_text,
    topcell_graph_dot, topcell_graph_infer, topcell_graph_gradient, topcell_cell_graphs);
}

}  // namespace
}  // namespace topcell::testing
