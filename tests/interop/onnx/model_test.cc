#include <filesystem>

#include "tests/interop/onnx/fixture.h"
#include "tests/support/image_files.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class OnnxModel : public Onnx {
 protected:
  ModelFile classifier(int training = 0) {
    return {R"(net (float[n, 2, h, w] x) => (float[n, 3] y) {
      edges = Conv<pads = [1, 1, 1, 1]>(x, body__0__weight)
      normal = BatchNormalization<momentum = 0.75, training_mode = )" +
                std::to_string(training) + R"(>(edges, body__1__weight, body__1__bias, body__1__mean, body__1__var)
      pooled = GlobalAveragePool(normal)
      features = Flatten(pooled)
      logits = Gemm<transB = 1>(features, head__weight, head__bias)
      y = Softmax(logits)
    })",
            {{"body.0.weight", floats({4, 2, 3, 3})},
             {"body.1.weight", floats(4)},
             {"body.1.bias", floats(4)},
             {"body.1.mean", floats(4)},
             {"body.1.var", floats(4, 0.5)},
             {"head.weight", floats({3, 4})},
             {"head.bias", floats(3)}}};
  }

  /// Splits the features into heads and joins them again, computing each size as PyTorch's exporter does.
  ModelFile heads() {
    return {R"(heads (float[n, t, 6] x) => (float[n, t, 6] y) {
      shape = Shape(x)
      zero = Constant<value_int = 0>()
      first = Constant<value_ints = [0]>()
      two = Constant<value_ints = [2]>()
      last = Constant<value_ints = [-1]>()
      second = Constant<value_ints = [1]>()
      rows = Gather(shape, zero)
      batch = Unsqueeze(rows, first)
      length = Slice(shape, second, two)
      width = Gather(shape, last)
      half = Div(width, two)
      sizes = Concat<axis = 0>(batch, length, two, half)
      parts = Reshape(x, sizes)
      wanted = Concat<axis = 0>(batch, last, last, last)
      opens = Constant<value_ints = [-1, -1, -1, -1]>()
      ones = Constant<value_ints = [1, 1, 1, 1]>()
      is_open = Equal(wanted, opens)
      target = Where(is_open, ones, wanted)
      gains = Expand(gain, target)
      scaled = Mul(parts, gains)
      joined = Constant<value_ints = [0, 0, -1]>()
      y = Reshape(scaled, joined)
    })",
            {{"gain", floats({2, 1})}}};
  }

  ModelFile external(const std::string& data_file) const {
    return {.text = "g (float[2] x) => (float[2] y) { p = Mul(x, w) y = Add(p, b) }",
            .initializers = {{"w", tensor({2.0, 3.0})}, {"b", tensor({1.0, 5.0})}},
            .data_file = data_file};
  }

  /// The status of a command, whose output and errors go to the file `said`.
  int run(const std::string& command) const {
    // Bits depend on the instruction set, and under an emulator the command would find another.
    const std::string same_isa = "TOPCELL_ISA=" + std::string(name_of(isa())) + " ";
    return std::system(("cd '" + folder.path() + "' && " + same_isa + command + " >said 2>&1").c_str());
  }
};

std::vector<std::string> names_of(const NamedTensors& tensors) {
  std::vector<std::string> names;
  for (const NamedTensor& tensor : tensors) names.push_back(tensor.name);
  return names;
}

Tensor named(const NamedTensors& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? Tensor() : found->tensor;
}

TEST_F(OnnxModel, ReadsExternalData) {
  folder.write("m.data", tensor_bytes(tensor({2.0, 3.0, 1.0, 5.0})));
  EXPECT_THAT(doubles(load(external("m.data"))(ones(2))), ElementsAre(3, 8));
}

TEST_F(OnnxModel, NamesExternalDataThatIsMissingOrShort) {
  EXPECT_THAT(refusal(external("m.data")), HasSubstr("m.data': No such file"));
  folder.write("m.data", tensor_bytes(ones(3)));
  EXPECT_THAT(refusal(external("m.data")), HasSubstr("m.data' is cut off"));
}

TEST_F(OnnxModel, RefusesExternalDataOutsideItsFolder) {
  const ScratchFolder other;
  const std::filesystem::path data = other.write("m.data", tensor_bytes(ones(4)));
  std::filesystem::create_symlink(data, folder.path() + "/link");
  for (const std::string& name :
       {data.string(), data.lexically_relative(folder.path()).string(), std::string("link")}) {
    EXPECT_THAT(refusal(external(name)), HasSubstr("'" + name + "' is outside the model's folder"));
  }
}

TEST_F(OnnxModel, RefusesAFileThatIsCutAnywhere) {
  const std::string bytes = model_bytes(external(""));
  for (size_t size = 0; size < bytes.size(); ++size) {
    const std::string path = folder.write("cut.onnx", bytes.substr(0, size));
    EXPECT_EQ(error_of([&] { const Model model(path); }), path + ": it is cut off, or is not an ONNX model");
  }
}

TEST_F(OnnxModel, ListsAllThatItLacksAtOnce) {
  EXPECT_EQ(refusal({.text = R"(g (uint16[2] q, float[2] x) => (float[2] y) {
                       a = ImageDecoder(x)
                       b = ImageDecoder(a)
                       c = Relu<slope = 2>(b)
                       d = Pad<mode = "mirror">(c, q)
                       e = Cast<to = 8>(d)
                       y = com.acme.Warp(e)
                     })",
                     .opset = 27}),
            folder.path() +
                "/m.onnx: it uses what Topcell lacks: Cast with dtype string, ImageDecoder, Pad with mode=mirror, Relu "
                "with attribute slope, com.acme.Warp, dtype uint16, opset 27");
}

TEST_F(OnnxModel, TakesAnOldOpsetOnlyForOpsThatDidNotChange) {
  EXPECT_EQ(refusal({.text = "g (float[2] x) => (float[2] y) { y = Relu(x) }", .opset = 7}), "no error");
  EXPECT_THAT(refusal({.text = "g (float[2] x) => (float[2] y) { y = Add(x, x) }", .opset = 6}),
              HasSubstr("lacks: Add at opset 6"));
  EXPECT_THAT(refusal({.text = "g (float[2] x) => (float[1] y) { y = ReduceSum<axes = [0]>(x) }", .opset = 13}),
              HasSubstr("lacks: ReduceSum with attribute axes"));
}

TEST_F(OnnxModel, NamesFaultsOfTheWiring) {
  const auto fault = [&](const std::string& nodes) {
    return refusal({"g (float[2] x) => (float[2] y) {" + nodes + "}"});
  };
  EXPECT_EQ(fault("y = Neg(a) a = Relu(x)"), "no error");
  EXPECT_THAT(fault("y = Neg(a) a = Add(x, b) b = Relu(a)"), HasSubstr("a cycle: Add node 'Add_1'"));
  EXPECT_THAT(fault("y = Neg(z)"), HasSubstr("no value named 'z'"));
  EXPECT_THAT(fault("y = Neg(x) y = Relu(x)"), HasSubstr("'y' is defined twice"));
  EXPECT_THAT(fault("y = Add(x)"), HasSubstr("Add node 'Add_0': input 1 is missing"));
  EXPECT_THAT(fault("y = Elu<alpha = 1>(x)"), HasSubstr("attribute alpha has the wrong type"));
}

TEST_F(OnnxModel, NamesAnInputOfTheWrongType) {
  const Model model = load({"g (float[n, 2] x, float[n] mask) => (float[n, 2] y) { y = Mul(x, mask) }"});
  const auto fault = [&](const Tensors& inputs) { return error_of([&] { model(inputs); }); };
  EXPECT_THAT(fault({ones({3, 4}), ones(3)}), HasSubstr("%x: the tensor is declared as float32[n, 2], but is"));
  EXPECT_THAT(fault({ones({3, 2}), ones(4)}), HasSubstr("%mask: the tensor is declared as float32[n], where n is 3"));
  EXPECT_THAT(fault({ones({3, 2})}), HasSubstr("takes 2 arguments, but is given 1"));
  EXPECT_THAT(fault({ones({3, 2}), ones(3)}), HasSubstr("m.onnx: Mul node 'Mul_0': mul(float32[3, 2], float32[3])"));
}

TEST_F(OnnxModel, IsATreeOfParametersAndBuffers) {
  Model model = load(classifier());
  EXPECT_THAT(names_of(model.named_parameters()),
              ElementsAre("body.0.weight", "body.1.weight", "body.1.bias", "head.weight", "head.bias"));
  EXPECT_EQ(names_of(model.state()), names_of(model.initializers()));
  model.part("body").set_trainable(false);
  Tape tape;
  const Gradients gradients = tape.gradient(square(model(floats({2, 2, 3, 3}))).sum(), model.parameters());
  for (size_t i = 0; i < 5; ++i) EXPECT_EQ(gradients.reached(i), i >= 3);
  EXPECT_THAT(error_of([&] { model.part("neck"); }), HasSubstr("no tensor's name starts with 'neck.'"));
}

TEST_F(OnnxModel, KeepsNamesThatMakeNoTree) {
  const Model model = load({"g (float[1] x) => (float[1] y) { y = Sum(x, w, w__1, w_1) }",
                            {{"w", ones(1)}, {"w.1", ones(1)}, {"w_1", ones(1)}, {".v..", ones(1)}}});
  EXPECT_THAT(names_of(model.initializers()), ElementsAre("w", "w.1", "w_1", ".v.."));
  EXPECT_THAT(names_of(model.state()), ElementsAre("w", "w_1_", "w_1", "_v__"));
}

TEST_F(OnnxModel, ANameOfVeryManyDotsStandsAtTheRoot) {
  std::string dotted = "w";
  for (int i = 0; i < 100000; ++i) dotted += ".w";
  const Model model = load({"g (float[1] x) => (float[1] y) { y = Relu(x) }", {{dotted, ones(1)}}});
  std::ranges::replace(dotted, '.', '_');
  EXPECT_TRUE(names_of(model.state()) == std::vector{dotted});
}

TEST_F(OnnxModel, RefusesAFileThatIsTooLargeForProtobuf) {
  const std::string path = folder.write("m.onnx", "");
  std::filesystem::resize_file(path, int64_t{1} << 31);
  EXPECT_THAT(error_of([&] { const Model model(path); }), HasSubstr("it has 2147483648 bytes, but the limit is"));
}

TEST_F(OnnxModel, TrainsApartWhatPyTorchStoredOnce) {
  ModelFile file{"g (float[1] x) => (float[1] y) { v = Identity(w) p = Mul(x, w) y = Add(p, v) }", {{"w", ones(1)}}};
  EXPECT_THAT(names_of(load(file).state()), ElementsAre("w"));
  file.producer = "pytorch";
  const Model model = load(file);
  ASSERT_THAT(names_of(model.state()), ElementsAre("w", "v"));
  model.parameters()[0].copy_from(3);
  EXPECT_EQ(model(full(1, 2.0)).item<float>(), 7);
}

TEST_F(OnnxModel, TrainsNoBufferOrNumberOfAFileThatListsItsParameters) {
  ModelFile file{"g (float[2] x) => (float[2] y) { p = Pow(x, val_0) y = Sum(p, val_1, gain, mask) }",
                 {{"val_0", scalar(2.0)}, {"val_1", ones(2)}, {"gain", scalar(3.0)}, {"mask", ones(2)}},
                 18,
                 "pytorch"};
  EXPECT_EQ(load(file).parameters().size(), 4);
  file.signature = "p_gain: PARAMETER target='gain'\nb_mask: BUFFER target='mask' persistent=True\nx: USER_INPUT\n";
  const Model model = load(file);
  EXPECT_THAT(names_of(model.named_parameters()), ElementsAre("val_1", "gain"));
  EXPECT_THAT(names_of(model.initializers()), ElementsAre("val_1", "gain", "mask"));
  EXPECT_TRUE(equal(model(tensor({-2.0, 3.0})), tensor({9.0, 14.0})));
}

TEST_F(OnnxModel, TakesANewHeadAndSavesIt) {
  const ModelFile file = classifier();
  nn::Sequential net{load(file, {.without_head = true}), nn::Linear(4, 2)};
  EXPECT_THAT(names_of(net.named_parameters()),
              ElementsAre("0.body.0.weight", "0.body.1.weight", "0.body.1.bias", "1.weight", "1.bias"));
  const Tensor x = floats({8, 2, 4, 4}), labels = to(x(ellipsis, 0, 0, 0) > 0, int64);
  optim::Adam adam(net.parameters(), {.lr = 0.1});
  for (int step = 0; step < 100; ++step) {
    Tape tape;
    adam.step(tape.gradient(cross_entropy(net(x), labels), net.parameters()));
  }
  EXPECT_TRUE(equal(argmax(net(x), 1), labels));

  write_tensors(folder.path() + "/net.safetensors", net.state());
  const nn::Sequential again{load(file, {.outputs = {"features"}}), nn::Linear(4, 2)};
  copy_state(again.state(), read_tensors(folder.path() + "/net.safetensors"));
  EXPECT_TRUE(same_bits(again(x), net(x)));
}

TEST_F(OnnxModel, MovesStatisticsOnlyIfTheFileAndTheModuleTrain) {
  const Tensor x = floats({2, 2, 3, 3});
  for (const int mode : {0, 1, 2}) {
    Model model = load(classifier(mode > 0), {.outputs = {"edges", "normal"}});
    model.train(mode != 1);
    const NamedTensors state = model.state();
    const Tensor mean = clone(state[3].tensor), variance = clone(state[4].tensor);
    const Tensors results = model({x});
    const BatchNormOptions options{.training = mode == 2, .momentum = 0.25};
    EXPECT_TRUE(
        close_to(results[1], batch_norm(results[0], mean, variance, state[1].tensor, state[2].tensor, options), 1e-6));
    EXPECT_TRUE(same_bits(state[3].tensor, mean));
    EXPECT_TRUE(same_bits(state[4].tensor, variance));
  }
}

TEST_F(OnnxModel, DropsAnewUntilEval) {
  Model model = load({"g (float[n] x) => (float[n] y) { y = Dropout<seed = 3>(x, ratio, trains) }",
                      {{"ratio", scalar(0.75)}, {"trains", scalar(true)}}});
  EXPECT_TRUE(model.parameters().empty());
  const Tensor first = model(ones(1000));
  EXPECT_NEAR(sum(first == 4).item<double>(), 250, 60);
  EXPECT_FALSE(equal(first, model(ones(1000))));
  EXPECT_THAT(text_of(model.graph()), HasSubstr("dropout"));
  model.eval();
  EXPECT_TRUE(equal(model(ones(1000)), ones(1000)));
}

TEST_F(OnnxModel, FoldsChainsOfSizesIntoSymbols) {
  const std::string text = text_of(load(heads()).graph());
  EXPECT_THAT(text, HasSubstr("func @heads(%x: float32[n, t, 6], %gain: float32[2, 1])"));
  EXPECT_THAT(text, HasSubstr("%parts: float32[n, t, 2, 3]"));
  EXPECT_THAT(text, HasSubstr("%gains: float32[n, 1, 2, 1]"));
  EXPECT_THAT(text, HasSubstr("%y: float32[n, t, 6]"));
  EXPECT_THAT(text, Not(HasSubstr("%half")));
}

TEST_F(OnnxModel, BuildsOnceForEverySize) {
  const Model model = load(heads());
  CheckedCell cell;
  auto jitted = jit([&](const Tensor& x) { return model(x); });
  jitted.set_inputs({model.inputs()[0].spec});
  for (const auto& [n, t] : {std::pair(3, 5), {3, 2}, {1, 1}, {2, 6}, {6, 2}}) {
    const Tensor x = floats({n, t, 6});
    cell.step(x, model.parameters(), [&] { return model(x); });
    EXPECT_TRUE(same_bits(jitted(x), (x.reshape({n, t, 2, 3}) * model.parameters()[0]).flatten(2)));
  }
  EXPECT_THAT(text_of(cell.stats()), HasSubstr("1 recorded, 0 rebuilt, 4 reused"));
  EXPECT_EQ(jitted.traces(), 1);
}

TEST_F(OnnxModel, AGraphNeedsItsAxesToBeConstant) {
  const Model model = load({"g (float[2, 3] x, int64[1] axes) => (float y) { y = ReduceSum(x, axes) }"});
  EXPECT_EQ(model({ones({2, 3}), tensor({1})})[0].shape(), Ints({2, 1}));
  EXPECT_THAT(error_of([&] { model.graph(); }), HasSubstr("in a graph, axes must be a constant of the model"));
}

TEST_F(OnnxModel, AnLstmBuildsOnceForEveryLength) {
  const Model model = load({"g (float[t, n, 2] x) => (float[t, 1, n, 1] y) { y = LSTM<hidden_size = 1>(x, w, r) }",
                            {{"w", floats({1, 4, 2})}, {"r", floats({1, 4, 1})}}});
  CheckedCell cell;
  for (const int length : {3, 1, 7}) {
    const Tensor x = floats({length, 8 - length, 2});
    cell.step(x, model.parameters(), [&] { return model(x); });
  }
  EXPECT_THAT(text_of(cell.stats()), HasSubstr("1 recorded, 0 rebuilt, 2 reused"));
}

TEST_F(OnnxModel, PyTorchsModelsGiveItsOutputsAndGradientsAndBuildOnce) {
  const std::string models = TOPCELL_MODELS;
  if (!std::filesystem::exists(models)) GTEST_SKIP() << "There are no models in " << models;
  for (const std::string& stem : {models + "/residual", models + "/language"}) {
    const Model model(stem + ".onnx");
    const Tensor x = read_tensors(stem + ".in.safetensors")[0].tensor;
    const NamedTensors expected = read_tensors(stem + ".expected.safetensors");
    const auto expect_near = [&](const Tensor& actual, const std::string& name) {
      const Tensor wanted = named(expected, name);
      ASSERT_EQ(actual.shape(), wanted.shape()) << name;
      EXPECT_LE(max(abs(actual - wanted)).item<double>(), 1e-4 * max(abs(wanted)).item<double>()) << name;
    };
    CheckedCell cell;
    cell.step(x, model.parameters(), [&] { return model(x).sum(); });
    expect_near(model(x), "y");
    EXPECT_EQ(model.parameters().size() + 1, expected.size());
    for (const auto& [name, tensor] : model.named_parameters()) expect_near(cell.gradients[tensor], "grad." + name);
    for (const Tensor& other : {x(Slice(1)), x(Slice(2), ellipsis, Slice(5)), cat({x, x}, -1)}) {
      EXPECT_EQ(cell.step(other, model.parameters(), [&] { return model(other).sum(); }), Outcome::reused);
    }
  }
}

#ifdef TOPCELL_COMMAND
TEST_F(OnnxModel, KeepsItsWeightsPackedUntilTheyAreWritten) {
  constexpr int64_t weight_bytes = 512 * 512 * 4;
  const Model model =
      load({"g (float[2, 512] x) => (float[2, 512] y) { y = MatMul(x, w) }", {{"w", floats({512, 512})}}});
  const Tensor x = floats({2, 512}), w = model.parameters()[0];
  release_pool();
  const int64_t before = pool_bytes();
  for (int call = 0; call < 6; ++call) {
    if (call == 3) w.copy_from(floats({512, 512}));
    EXPECT_TRUE(same_bits(model(x), matmul(x, w)));
  }
  release_pool();
  EXPECT_EQ((pool_bytes() - before) / weight_bytes, 1);
}

TEST_F(OnnxModel, TheCommandRunsAModelAndItsPrintedGraph) {
  const Model model = load(classifier());
  const NamedTensors inputs{{"x", floats({2, 2, 3, 5})}, {"head.bias", zeros(3)}};
  write_tensors(folder.path() + "/in.npz", inputs);
  ASSERT_EQ(run(TOPCELL_COMMAND " run m.onnx --inputs in.npz --outputs out.npz --grad"), 0) << folder.read("said");
  const NamedTensors outputs = read_tensors(folder.path() + "/out.npz");
  EXPECT_THAT(names_of(outputs),
              ::testing::UnorderedElementsAre("y", "grad.x", "grad.body.0.weight", "grad.body.1.weight",
                                              "grad.body.1.bias", "grad.head.weight", "grad.head.bias"));
  copy_state(model.state(), inputs, {.strict = false});
  EXPECT_TRUE(same_bits(named(outputs, "y"), model(inputs[0].tensor)));

  ASSERT_EQ(run(TOPCELL_COMMAND " graph m.onnx"), 0) << folder.read("said");
  EXPECT_EQ(folder.read("said"), text_of(model.graph()));
  ASSERT_EQ(run(TOPCELL_COMMAND " graph m.onnx --grad"), 0) << folder.read("said");
  EXPECT_THAT(folder.read("said"), HasSubstr("func @net.grad("));
}

TEST_F(OnnxModel, TheExampleLearnsToTellDarkImagesFromLight) {
  write(classifier());
  const Tensor labels = (arange(64) % 2).to(uint8);
  const std::string images = tensor_bytes(expand(labels.reshape({64, 1, 1}) * 255, {64, 4, 4}));
  for (const std::string set : {"train", "t10k"}) {
    folder.write(set + "-images-idx3-ubyte.gz", std::string("\0\0\10\3\0\0\0\100\0\0\0\4\0\0\0\4", 16) + images);
    folder.write(set + "-labels-idx1-ubyte.gz", std::string("\0\0\10\1\0\0\0\100", 8) + tensor_bytes(labels));
  }
  ASSERT_EQ(run(TOPCELL_FINETUNE " m.onnx --data . --epochs 40 --save tuned.safetensors"), 0) << folder.read("said");
  EXPECT_THAT(folder.read("said"), HasSubstr("2 recorded, 0 rebuilt"));
  EXPECT_THAT(folder.read("said"), HasSubstr("test accuracy: 1.0000"));
  EXPECT_EQ(named(read_tensors(folder.path() + "/tuned.safetensors"), "head.weight").shape(), Ints({10, 4}));
}

TEST_F(OnnxModel, TheExampleLearnsTheClassesOfAFolder) {
  write(classifier());
  for (const std::string name : {"dark", "light"}) {
    std::filesystem::create_directories(folder.path() + "/photos/" + name);
    for (int i = 0; i < 5; ++i) {
      const Tensor image = (draw.integers({i % 2 == 0 ? 3 : 1, 6 + i, 9}, 50) + (name == "dark" ? 0 : 200)).to(uint8);
      folder.write("photos/" + name + '/' + std::to_string(i) + ".jpg", i < 2 ? png_file(image) : jpeg_file(image));
    }
  }
  ASSERT_EQ(run(TOPCELL_FINETUNE " m.onnx --images photos --size 8 --epochs 40"), 0) << folder.read("said");
  EXPECT_THAT(folder.read("said"), HasSubstr("training on 8 images of the classes 'dark' 'light'"));
  EXPECT_THAT(folder.read("said"), ::testing::EndsWith("test accuracy: 1.0000\n"));
}
#endif

}  // namespace
}  // namespace topcell::testing
