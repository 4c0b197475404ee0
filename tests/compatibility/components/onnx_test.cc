#include <topcell/onnx.h>

#include "../checks.h"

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

}  // namespace
