#include "tests/interop/onnx/fixture.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class OnnxTraining : public Onnx {
 protected:
  /// The names of the parameters that a gradient reaches.
  static std::vector<std::string> reached(const Model& model, const Tensor& x) {
    const NamedTensors parameters = model.named_parameters();
    Tape tape;
    const Gradients gradients = tape.gradient(sum(model(x)), model.parameters());
    std::vector<std::string> names;
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (gradients.reached(i)) names.push_back(parameters[i].name);
    }
    return names;
  }

  /// Whether a tensor is trained, if a file without any notes adds it to its input.
  bool trains(const Tensor& value, const std::string& name = "t", const std::string& producer = "pytorch") const {
    const std::string text = "g (float x) => (float y) { y = Add(x, " + name + ") }";
    return load({text, {{name, to(value, float32)}}, 17, producer}).parameters()[0].is_trainable();
  }

  /// As the newer exporter leaves a model: with a transposed weight, a sliced buffer, a mask and a literal.
  ModelFile folded() {
    const Tensor causal = triu(full({3, 3}, -INFINITY), 1);
    return {.text = R"(g (float[3, 3] x) => (float[3, 3] y) {
              turned = MatMul(table, x)
              product = MatMul(turned, val_1)
              scaled = Mul(product, full_like)
              scores = Sum(scaled, val_2, val_3, bias)
              shares = Softmax(scores)
              y = Gemm(shares, x, shares_bias)
            })",
            .initializers = {{"table", floats({3, 3})},
                             {"val_1", floats({3, 3})},
                             {"full_like", full(3, 2.0)},
                             {"val_2", causal},
                             {"val_3", floats(3)},
                             {"bias", floats(3)},
                             {"shares_bias", floats(3)}},
            .opset = 18,
            .producer = "pytorch",
            .signature =
                "# inputs\np_w: PARAMETER target='w'\np_bias: PARAMETER target='bias'\n"
                "b_cos: BUFFER target='cos' persistent=False\nx: USER_INPUT\n\n# outputs\ny: USER_OUTPUT\n",
            .folded_from = {{"table", "['cos', 'val_0']"},
                            {"val_1", "['w']"},
                            {"full_like", "['bias', 'val_4']"},
                            {"val_2", "['full', 'val_5']"}}};
  }

  /// Two products by one initializer, of which the second was exported from a call with these arguments.
  static ModelFile read_twice(const std::string& arguments) {
    return {
        .text = "g (float[2] x) => (float[2] y) { mul = Mul(x, a) shifted = Add(mul, c) y = Mul(shifted, a) }",
        .initializers = {{"a", full(2, 3.0)}, {"c", ones(2)}},
        .opset = 18,
        .producer = "pytorch",
        .signature = "p_a: PARAMETER target='a'\np_b: PARAMETER target='b'\np_c: PARAMETER target='c'\nx: USER_INPUT\n",
        .calls = {{"mul", "%mul = call_function[target=mul](args = (%x, %p_a), kwargs = {})"},
                  {"y", "%mul_1 = call_function[target=mul](args = (" + arguments + "), kwargs = {})"}}};
  }
};

TEST_F(OnnxTraining, TrainsWhatWasFoldedFromAParameterAndNothingElse) {
  Model model = load(folded());
  EXPECT_THAT(reached(model, floats({3, 3})), ElementsAre("val_1", "bias", "shares_bias"));
  model.set_trainable(true);
  EXPECT_THAT(reached(model, floats({3, 3})), ElementsAre("val_1", "bias", "shares_bias"));
}

TEST_F(OnnxTraining, WeightDecayLeavesAMaskAndATableAsTheyAre) {
  const ModelFile file = folded();
  Model model = load(file);
  model.set_trainable(true);
  optim::Adam adam(model.parameters(), {.lr = 0.1, .weight_decay = 0.1});
  const Tensor x = floats({3, 3});
  for (int step = 0; step < 3; ++step) {
    Tape tape;
    adam.step(tape.gradient(sum(square(model(x))), model.parameters()));
  }
  for (const auto& [name, tensor] : model.initializers()) {
    const bool is_weight = name == "val_1" || name.ends_with("bias");
    EXPECT_EQ(same_bits(tensor, tensor_named(file.initializers, name)), !is_weight) << name;
  }
  EXPECT_TRUE(all(isfinite(model(x))).item<bool>());
}

TEST_F(OnnxTraining, ARunThatTrainedEveryTensorStillLoads) {
  const Model earlier = load(folded(), {.trained = {"table", "full_like", "val_2", "val_3"}});
  const Tensor x = floats({3, 3});
  EXPECT_EQ(reached(earlier, x).size(), 7);
  optim::Adam earlier_adam(earlier.parameters());
  {
    Tape tape;
    earlier_adam.step(tape.gradient(sum(square(earlier(x))), earlier.parameters()));
  }
  const Checkpoint saved({{"model", earlier}, {"optimizer", earlier_adam}});
  saved.save(folder.path() + "/run");

  const Model model = load(folded());
  const optim::Adam adam(model.parameters());
  const Checkpoint loaded({{"model", model}, {"optimizer", adam}});
  loaded.load(folder.path() + "/run");
  for (const auto& [name, tensor] : saved.state()) {
    EXPECT_TRUE(same_bits(tensor_named(loaded.state(), name), tensor)) << name;
  }
}

TEST_F(OnnxTraining, RefusesToTrainANameThatItCannot) {
  EXPECT_THAT(error_of([&] { load(folded(), {.trained = {"tabel"}}); }), HasSubstr("'tabel' is no floating"));
}

TEST_F(OnnxTraining, WithoutRecordsOfFoldingAnyUnlistedTensorButATableMayBeAWeight) {
  ModelFile file = folded();
  file.folded_from.clear();
  EXPECT_THAT(reached(load(file), floats({3, 3})),
              ElementsAre("table", "val_1", "full_like", "val_3", "bias", "shares_bias"));
}

TEST_F(OnnxTraining, KnowsMasksAndPositionTablesByTheirElements) {
  const Tensor frequencies = exp(arange(4, {float32}) * -2.3);
  const Tensor angles = arange(9, {float32}).unsqueeze(1) * frequencies;
  const Tensor tables[] = {tril(ones({1, 1, 4, 4})),
                           triu(full({5, 5}, -1e4), 1),
                           triu(full({2, 2}, -INFINITY), 1),
                           frequencies,
                           angles,
                           cos(angles).unsqueeze(0),
                           cat({sin(angles), cos(angles)}, 1).unsqueeze(1)};
  for (const Tensor& table : tables) EXPECT_FALSE(trains(table)) << table;
  EXPECT_FALSE(trains(scalar(0.5), "val_12"));
  EXPECT_FALSE(trains(tensor({0.0, -INFINITY}), "t", "another"));
}

TEST_F(OnnxTraining, TakesNoWeightForATableThoughItIsFresh) {
  const Tensor identity = tril(triu(ones({5, 5})));
  const Tensor weights[] = {floats({6, 4}),
                            zeros({1, 6, 4}),
                            ones({6, 4}),
                            full(8, 1e-6),
                            identity,
                            arange(8, {float32}) / 7,
                            tensor({1.0, 0.0, 0.0, 0.0}),
                            cat({zeros({1, 4}), floats({5, 4}) * 0.02}),
                            zeros({0, 3}),
                            scalar(0.5)};
  for (const Tensor& weight : weights) EXPECT_TRUE(trains(weight)) << weight;
  EXPECT_TRUE(trains(tril(ones({4, 4})), "weight"));
  EXPECT_TRUE(trains(tril(ones({4, 4})), "t", "another"));
  EXPECT_TRUE(trains(ones(1), "val_bias"));
}

TEST_F(OnnxTraining, TrainsApartWhatTheNewerExporterMerged) {
  for (const bool is_weight : {true, false}) {
    const Model model = load(read_twice(is_weight ? "%shifted, %p_b" : "%shifted, 3.0"));
    EXPECT_EQ(reached(model, ones(2)).size(), is_weight ? 3 : 2);
    Tape tape;
    const Gradients gradients = tape.gradient(sum(model(ones(2))), model.parameters());
    EXPECT_THAT(doubles(gradients[tensor_named(model.state(), "a")]), ElementsAre(3, 3));
    if (is_weight) {
      EXPECT_THAT(doubles(gradients[tensor_named(model.state(), "b")]), ElementsAre(4, 4));
    }
  }
}

TEST_F(OnnxTraining, RefusesTheGradientOfAWeightThatStandsForEitherOfTwo) {
  const ModelFile file = read_twice("%shifted, %p_b, %p_c");
  const Model model = load(file);
  EXPECT_THAT(doubles(model(ones(2))), ElementsAre(12, 12));
  EXPECT_THAT(error_of([&] { reached(model, ones(2)); }), AllOf(HasSubstr("merged 'a'"), HasSubstr("optimize=False")));
  {
    Tape tape;
    const Tensor c = model.parameters()[1];
    EXPECT_THAT(doubles(tape.gradient(sum(model(ones(2))), c)[0]), ElementsAre(3, 3));
  }
  EXPECT_THAT(text_of(model.graph()), HasSubstr("%a: float32[2]"));
  model.parameters()[0].set_trainable(false);
  EXPECT_THAT(reached(model, ones(2)), ElementsAre("c"));
  EXPECT_THAT(reached(load(file, {.trained = {"a"}}), ones(2)), ElementsAre("a", "c"));
}

TEST_F(OnnxTraining, ATiedWeightIsOneTensorUnderEachOfItsNames) {
  const Tensor table = floats({3, 2});
  ModelFile newer{
      .text = "g (int64[n] x) => (float[n, 3] y) { rows = Gather(head__weight, x) y = MatMul(rows, val_1) }",
      .initializers = {{"head.weight", table}, {"val_1", transpose(table)}},
      .producer = "pytorch",
      .signature = "p_e: PARAMETER target='embed.weight'\np_h: PARAMETER target='head.weight'\nx: USER_INPUT\n",
      .folded_from = {{"val_1", "['head.weight']"}},
      .calls = {{"rows", "%rows (args = (%p_h, %x))"}, {"y", "%y (args = (%rows, %p_h))"}},
      .modules = {{"rows", "['', 'embed', 'embedding']"}, {"y", "['', 'head', 'linear']"}}};
  ModelFile older{.text =
                      "g (int64[n] x) => (float[n, 3] y) { rows = Gather(embed__weight, x) t = "
                      "Transpose(embed__weight) y = MatMul(rows, t) }",
                  .initializers = {{"embed.weight", table}},
                  .producer = "pytorch",
                  .node_names = {{"rows", "/embed/Gather"}, {"t", "/head/Transpose"}, {"y", "/head/MatMul"}}};
  for (const ModelFile& file : {newer, older}) {
    onnx::save(folder.path() + "/again.onnx", load(file));
    for (const Model& model : {load(file), Model(folder.path() + "/again.onnx")}) {
      EXPECT_EQ(model.parameters().size(), 1);
      for (const char* name : {"embed.weight", "head.weight"}) {
        const Tensor fresh = floats({3, 2});
        copy_state(model.state(), {{name, fresh}});
        EXPECT_TRUE(close_to(model(arange(3)), linear(fresh, fresh), 1e-6));
      }
    }
  }
}

TEST_F(OnnxTraining, TrainsANumberThatWasComputedFromParametersAlone) {
  ModelFile file{.text = "g (float[2] x) => (float[2] y) { y = Mul(x, exp) }",
                 .initializers = {{"exp", scalar(2.0)}},
                 .producer = "pytorch",
                 .signature = "p_t: PARAMETER target='t'\nx: USER_INPUT\n",
                 .folded_from = {{"exp", "['t']"}}};
  EXPECT_THAT(reached(load(file), ones(2)), ElementsAre("exp"));
  file.folded_from["exp"] = "['t', 'val_0']";
  EXPECT_TRUE(load(file).parameters().empty());
}

TEST_F(OnnxTraining, TrainsAWeightThatIsTrulyShared) {
  for (const char* arguments : {"%shifted, %p_a", "%shifted, %clone"}) {
    EXPECT_THAT(reached(load(read_twice(arguments)), ones(2)), ElementsAre("a", "c"));
  }
}

#ifdef TOPCELL_COMMAND
TEST_F(OnnxTraining, TheCommandGivesNoGradientOfAConstantAndTakesEachWeightOnce) {
  write(folded());
  write_tensors(folder.path() + "/in.npz", {{"x", floats({3, 3})}, {"bias", ones(3)}});
  write_tensor(folder.path() + "/bias.npy", zeros(3));
  const auto errors_of = [&](const std::string& inputs) {
    const std::string line = "cd '" + folder.path() + "' && " TOPCELL_COMMAND " run m.onnx --outputs out.npz --grad";
    const int status = std::system((line + " --inputs " + inputs + " 2>errors").c_str());
    EXPECT_EQ(status == 0, folder.read("errors").empty());
    return folder.read("errors");
  };
  ASSERT_THAT(errors_of("in.npz"), IsEmpty());
  std::vector<std::string> names;
  for (const NamedTensor& output : read_tensors(folder.path() + "/out.npz")) names.push_back(output.name);
  EXPECT_THAT(names, ElementsAre("y", "grad.x", "grad.val_1", "grad.bias", "grad.shares_bias"));
  EXPECT_THAT(errors_of("in.npz bias.npy"), HasSubstr("'bias' is in an earlier input file too"));
}
#endif

}  // namespace
}  // namespace topcell::testing
