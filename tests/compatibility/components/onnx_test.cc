#include <topcell/c/onnx.h>
#include <topcell/onnx.h>

#include "../c_fixture.h"

namespace {

// `hidden` has the weights [[1, -1], [2, 0]], and `head` has [[3, 4]].
TEST(KeptOnnx, Models) {
  tc::onnx::Model model(stored("dense.onnx"));
  const tc::Tensor x = tc::tensor({{1.0, 2.0}});
  EXPECT_TRUE(holds(model(x), {8}));
  const tc::onnx::NamedSpec& input = model.inputs().at(0);
  EXPECT_TRUE(input.name == "x" && input.spec.dims().size() == 2);
  EXPECT_THAT(model.outputs(), ElementsAre("y"));
  EXPECT_THAT(names_in(model.initializers()), ElementsAre("hidden.weight", "head.weight"));
  EXPECT_TRUE(holds(model.part("head").parameters()[0], {3, 4}));
  EXPECT_TRUE(holds(model.graph()(tc::join(x, model.parameters()))[0], {8}));

  EXPECT_TRUE(holds(tc::onnx::Model(stored("dense.onnx"), {.outputs = {"product"}})(tc::Tensors(x))[0], {-1, 2}));
  EXPECT_TRUE(holds(tc::onnx::Model(stored("dense.onnx"), {.without_head = true})(x), {0, 2}));
}

TEST(KeptOnnx, NamingWhatIsTrained) {
  const tc::onnx::Model model(stored("dense.onnx"), {.trained = {"head.weight"}});
  EXPECT_TRUE(tc::tensor_named(model.initializers(), "head.weight").is_trainable());
}

TEST(KeptOnnx, Saving) {
  const Folder folder;
  const tc::Tensor x = tc::tensor({{1.0, 2.0}});
  const tc::onnx::Model model(stored("dense.onnx"));
  tc::onnx::save(folder / "model.onnx", model, tc::onnx::SaveOptions{.external_data = true});
  EXPECT_TRUE(holds(tc::onnx::Model(folder / "model.onnx")(x), {8}));

  const auto doubled = tc::jit([&](const tc::Tensors& inputs) { return model(inputs)[0] * 2; });
  tc::onnx::save(folder / "function.onnx", doubled, model.inputs(), {.outputs = {"twice"}});
  EXPECT_TRUE(holds(tc::onnx::Model(folder / "function.onnx")(x), {16}));
}

TEST_F(KeptC, OnnxModels) {
  const Folder folder;
  const float elements[] = {1, 2};
  const int64_t shape[] = {1, 2};
  topcell_tensor* x = make(topcell_tensor_from_memory, elements, TOPCELL_FLOAT32, shape, 2);
  topcell_function* model = function(topcell_onnx_load, stored("dense.onnx").c_str(), nullptr, 0);
  ok(topcell_onnx_train(model, false));
  EXPECT_THAT(elements_of(run(model, {x})[0]), ElementsAre(8));
  EXPECT_THAT(text_from(topcell_onnx_describe, model), HasSubstr(R"(,2]}],"outputs":["y"]})"));
  const Handles weights = listed(topcell_onnx_initializers, model);
  EXPECT_EQ(listed(topcell_onnx_parameters, model), weights);
  topcell_function* graph = function(topcell_onnx_graph, model);
  EXPECT_THAT(elements_of(run(graph, {x, weights[0], weights[1]})[0]), ElementsAre(8));
  EXPECT_THAT(text_from(topcell_graph_text, graph), HasSubstr("relu"));

  const std::string saved = folder / "model.onnx", exported = folder / "function.onnx";
  const char* const product[] = {"product"};
  const topcell_argument outputs = topcell_arg_texts("outputs", product, 1);
  ok(topcell_onnx_save(saved.c_str(), model, nullptr, 0));
  EXPECT_THAT(elements_of(run(function(topcell_onnx_load, saved.c_str(), &outputs, 1), {x})[0]), ElementsAre(-1, 2));

  const char* const names[] = {"x"};
  const topcell_spec rows{TOPCELL_FLOAT32, 2, {TOPCELL_UNKNOWN, 2}, nullptr, 0};
  ok(topcell_onnx_export(exported.c_str(), binary("mul"), names, &rows, 1, &outputs, 1));
  EXPECT_THAT(elements_of(run(function(topcell_onnx_load, exported.c_str(), nullptr, 0), {x})[0]), ElementsAre(1, 4));
}

}  // namespace
