#include "tests/interop/onnx/fixture.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class OnnxOperators : public Onnx {
 protected:
  /// A model of `nodes`, from inputs a, b, ... to `y`, in which every size is a symbol.
  Model of_nodes(const std::string& nodes, const Tensors& inputs, const NamedTensors& weights, int64_t opset) const {
    std::string text;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string name(1, static_cast<char>('a' + i));
      text += (i == 0 ? "" : ", ") + (inputs[i].dtype() == float64 ? "double" : text_of(inputs[i].dtype())) + "[";
      for (int dim = 0; dim < inputs[i].rank(); ++dim) text += (dim == 0 ? "" : ", ") + name + std::to_string(dim);
      text += "] " + name;
    }
    return load({"g (" + text + ") => (double y) {" + nodes + "}", weights, opset, producer});
  }

  /// Checks `y` and its gradients against `reference`, for the module, its printed graph and its jitted form.
  void expect_op(const std::string& nodes, const Tensors& inputs, const NamedTensors& weights,
                 const std::function<Tensor(const Tensors&)>& reference, int64_t opset = 17) {
    SCOPED_TRACE(nodes);
    const Model model = of_nodes(nodes, inputs, weights, opset);
    Tensors all = inputs, wrt;
    for (const NamedTensor& weight : model.initializers()) all.push_back(weight.tensor);
    for (const Tensor& tensor : all) {
      if (is_floating(tensor.dtype())) wrt.push_back(tensor);
    }
    const auto with_gradients = [&](const std::function<Tensor()>& forward) -> Tensors {
      Tape tape;
      tape.watch(wrt);
      const Tensor y = forward();
      if (!is_floating(y.dtype())) return y;
      return join(y, tape.gradient(y, wrt, {.seeds = Draw().reals(y.shape())}).values());
    };
    const FuncGraph printed = parse_graphs(text_of(model.graph())).front();
    auto jitted = jit([&](const Tensors& x) { return model(x)[0]; });
    const std::function<Tensor()> forms[] = {[&] { return model(inputs)[0]; }, [&] { return printed(all)[0]; },
                                             [&] { return jitted(inputs); }};
    const Tensors expected = with_gradients([&] { return reference(all); });
    for (const auto& form : forms) {
      const Tensors actual = with_gradients(form);
      EXPECT_EQ(actual[0].dtype(), expected[0].dtype());
      for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close_to(actual[i], expected[i])) << i;
    }
  }

  /// Of the models that `of_nodes` makes.
  std::string producer;
};

TEST_F(OnnxOperators, SoftmaxHasTheDefaultAxisOfItsOpset) {
  const std::string text = "g (float[1, 2, 5] x) => (float[1, 2, 5] y) { y = Softmax(x) }";
  EXPECT_TRUE(close_to(load({.text = text, .opset = 11})(zeros({1, 2, 5})), full({1, 2, 5}, 0.1), 1e-7));
  EXPECT_TRUE(close_to(load({.text = text, .opset = 13})(zeros({1, 2, 5})), full({1, 2, 5}, 0.2), 1e-7));
}

TEST_F(OnnxOperators, PyTorchsRelu6PassesNoGradientAtItsLimits) {
  const auto slopes = [&](double high) {
    const std::string limits = "l = Constant<value_float = 0.0>() h = Constant<value_float = " + std::to_string(high);
    const Tensor x = tensor({-1.0, 0.0, 2.0, high, 7.0});
    const Model model =
        load({"g (float[n] x) => (float[n] y) {" + limits + ">() y = Clip(x, l, h) }", {}, 17, producer});
    Tape tape;
    tape.watch(x);
    const Tensor y = model(x);
    EXPECT_TRUE(equal(y, clamp(x, 0, high)));
    return tape.gradient(y.sum(), x)[0].to_vector<float>();
  };
  EXPECT_THAT(slopes(6), ElementsAre(0, 1, 1, 1, 0));
  producer = "pytorch";
  EXPECT_THAT(slopes(6), ElementsAre(0, 0, 1, 0, 0));
  EXPECT_THAT(slopes(5), ElementsAre(0, 1, 1, 1, 0));
}

TEST_F(OnnxOperators, AReductionOverNoAxesStillDoesTheRestOfItsWork) {
  const auto expect_alone = [&](const std::string& name, const Tensor& a, Tensor (*expected)(Input)) {
    const auto reference = [&](const Tensors& x) { return expected(x[0]); };
    expect_op("y = " + name + "<noop_with_empty_axes = 1>(a)", a, {}, reference, 18);
    expect_op("y = " + name + "<noop_with_empty_axes = 1, keepdims = 0>(a, none)", a, {{"none", zeros(0, {int64})}},
              reference, 18);
  };
  const Tensor a = tensor({{-3.0, 0.5}, {4.0, -0.25}}, {float64});
  expect_alone("ReduceL1", a, abs);
  expect_alone("ReduceL2", a, abs);
  expect_alone("ReduceL2", tensor({-3, 4}), abs);
  expect_alone("ReduceSumSquare", a, square);
  expect_alone("ReduceLogSum", abs(a), log);
  for (const char* name : {"ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}) {
    expect_alone(name, a, contiguous);
  }
}

TEST_F(OnnxOperators, SumsMagnitudesAndSquaresAlongAxes) {
  const Tensor a = tensor({{-3.0, 4.0}, {1.0, 2.0}}, {float64});
  const auto rows = [&](const std::string& name) {
    return doubles(of_nodes("y = " + name + "<axes = [1]>(a)", a, {}, 13)(a));
  };
  EXPECT_THAT(rows("ReduceL1"), ElementsAre(7, 3));
  EXPECT_THAT(rows("ReduceSumSquare"), ElementsAre(25, 5));
  EXPECT_THAT(rows("ReduceLogSum"), ElementsAre(0, ::testing::DoubleEq(std::log(3.0))));
}

TEST_F(OnnxOperators, PowKeepsEveryDigitOfItsBase) {
  const auto power = [&](const Tensor& base, const Tensor& exponent) {
    return of_nodes("y = Pow(a, w)", base, {{"w", exponent}}, 17)(base);
  };
  const Tensor bases = tensor(std::vector<int64_t>{3, 16777217, -2, 2, -1, 16777217LL * 16777217, 10});
  const Tensor exponents = tensor({39.0, 1.0, 3.0, -1.0, -3.0, 0.5, 1.5});
  EXPECT_THAT(power(bases, exponents).to_vector<int64_t>(),
              ElementsAre(4052555153018976267, 16777217, -8, 0, -1, 16777217, 31));
  EXPECT_TRUE(same_bits(power(tensor({7}, {int32}), scalar(11.0)), tensor({1977326743}, {int32})));
  EXPECT_THAT(power(scalar(3), tensor({30}, {int32})).to_vector<int64_t>(), ElementsAre(205891132094649));
  EXPECT_THAT(doubles(power(scalar(0.1, {float64}), tensor({1.0}))), ElementsAre(0.1));
}

TEST_F(OnnxOperators, NormalisesGroupsAndInstances) {
  const Tensor a = draw.reals({2, 4, 3, 5});
  const NamedTensors weights{{"w", draw.reals(4)}, {"v", draw.reals(4)}};
  expect_op("y = InstanceNormalization<epsilon = 0.25>(a, w, v)", a, weights,
            [](const Tensors& x) { return group_norm(x[0], 4, x[1], x[2], {0.25}); });
  expect_op(
      "y = GroupNormalization<num_groups = 2, epsilon = 0.5>(a, w, v)", a, weights,
      [](const Tensors& x) { return group_norm(x[0], 2, x[1], x[2], {0.5}); }, 21);
}

TEST_F(OnnxOperators, TakesPiecesOfASplitSequence) {
  const Tensor a = draw.reals({2, 8});
  const std::string nodes = "s = SplitToSequence<axis = -1>(a, sizes) y = SequenceAt(s, i)";
  for (const Tensor& sizes : {scalar(3), tensor({1, 5, 2})}) {
    expect_op(nodes, a, {{"sizes", sizes}, {"i", scalar(2)}}, [](const Tensors& x) { return slice(x[0], 1, 6); });
    EXPECT_THAT(error_of([&] { of_nodes(nodes, a, {{"sizes", sizes}, {"i", scalar(3)}}, 17)(a); }),
                HasSubstr("there is no piece 3"));
  }
  expect_op(nodes, a, {{"sizes", tensor({1, 5, 2})}, {"i", scalar(-1)}},
            [](const Tensors& x) { return slice(x[0], 1, 6); });
}

TEST_F(OnnxOperators, AZeroInAShapeThatIsAnInputCopiesASize) {
  const Model model = load({"g (float[n, 3] x, int64[3] shape) => (float y) { y = Reshape(x, shape) }"});
  const Tensors inputs{ones({2, 3}), tensor({0, 1, -1})};
  EXPECT_EQ(model(inputs)[0].shape(), Ints({2, 1, 3}));
  EXPECT_EQ(model.graph()(inputs)[0].shape(), Ints({2, 1, 3}));
}

TEST_F(OnnxOperators, DividesIntegersTowardsZero) {
  const Tensors ab{tensor({7, -7, 7, -7, 0}), tensor({2, 2, -2, -2, 3})};
  expect_op("y = Div(a, b)", ab, {}, [](const Tensors&) { return tensor({3, -3, -3, 3, 0}); });
  expect_op("y = Mod<fmod = 1>(a, b)", ab, {}, [](const Tensors&) { return tensor({1, -1, 1, -1, 0}); });
  expect_op("y = Mod(a, b)", ab, {}, [](const Tensors&) { return tensor({1, 1, -1, -1, 0}); });
}

TEST_F(OnnxOperators, PicksAndPads) {
  const Tensor a = draw.reals({2, 5}), index = tensor({{-1, 0}, {4, 2}});
  expect_op("y = Slice(a, start, end, axis, step)", a,
            {{"start", tensor({-2})}, {"end", tensor({INT64_MIN})}, {"axis", tensor({1})}, {"step", tensor({-2})}},
            [](const Tensors& x) { return x[0](Slice(), Slice(-2, {}, -2)); });
  expect_op("y = Gather<axis = 1>(a, b)", {a, index}, {}, [](const Tensors& x) { return x[0](Slice(), x[1]); });
  expect_op("y = Pad(a, pads, fill)", a, {{"pads", tensor({1, 0, 0, -2})}, {"fill", draw.reals({})}},
            [](const Tensors& x) { return cat({expand(x[1], {1, 3}), slice(x[0], 1, 0, 3)}); });
  expect_op(
      "p, y = Split<axis = 1, num_outputs = 2>(a)", a, {}, [](const Tensors& x) { return slice(x[0], 1, 3); }, 18);
  expect_op("n = Size(a) y = Range(n, end, step)", a, {{"end", scalar(3)}, {"step", scalar(1)}},
            [](const Tensors&) { return zeros(0, {int64}); });
}

TEST_F(OnnxOperators, ConvolvesUnevenlyAndInDepth) {
  const NamedTensors plane{{"w", draw.reals({2, 2, 3, 2})}};
  expect_op(R"(y = Conv<auto_pad = "SAME_UPPER", strides = [2, 1]>(a, w))", draw.reals({2, 2, 6, 3}), plane,
            [](const Tensors& x) { return conv2d(pad(x[0], {0, 1, 0, 1}), x[1], {}, {.stride = {2, 1}}); });
  expect_op("y = ConvTranspose<pads = [1, 0, 0, 1], strides = [2, 2]>(a, w)", draw.reals({1, 2, 3, 3}), plane,
            [](const Tensors& x) { return pad(conv_transpose2d(x[0], x[1], {}, {.stride = 2}), {0, -1, -1, 0}); });
  expect_op("y = Conv<pads = [1, 0, 0, 0, 0, 0], group = 2>(a, w, bias)", draw.reals({2, 4, 2, 3, 3}),
            {{"w", draw.reals({2, 2, 2, 2, 2})}, {"bias", draw.reals(2)}}, [](const Tensors& x) {
              const auto tap = [&](int depth, int k, const Tensor& bias) {
                return conv2d(select(x[0], 2, depth), select(x[1], 2, k), bias, {.groups = 2});
              };
              return stack({tap(0, 1, x[2]), tap(0, 0, x[2]) + tap(1, 1, {})}, 2);
            });
}

TEST_F(OnnxOperators, TransposesAConvolutionInDepth) {
  expect_op("y = ConvTranspose<strides = [2, 1, 2], dilations = [2, 1, 1], group = 2>(a, w)",
            draw.reals({2, 2, 2, 3, 2}), {{"w", draw.reals({2, 2, 2, 2, 2})}}, [](const Tensors& x) {
              const auto tap = [&](int depth, int k) {
                return conv_transpose2d(select(x[0], 2, depth), select(x[1], 2, k), {},
                                        {.stride = {1, 2}, .groups = 2});
              };
              const Tensor gap = zeros_like(tap(0, 0));
              return stack({tap(0, 0), gap, tap(0, 1) + tap(1, 0), gap, tap(1, 1)}, 2);
            });
}

TEST_F(OnnxOperators, PoolsAlongAnyNumberOfAxes) {
  const Tensor a = draw.reals({2, 2, 6});
  const std::string window = "Pool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1";
  expect_op("y = Max" + window + ">(a)", a, {}, [](const Tensors& x) {
    return max_pool2d(x[0], {1, 3}, {.stride = {1, 2}, .padding = {0, 1}, .ceil_mode = true});
  });
  for (const bool counts : {false, true}) {
    expect_op("y = Average" + window + ", count_include_pad = " + (counts ? "1" : "0") + ">(a)", a, {},
              [=](const Tensors& x) { return avg_pool2d(x[0], {1, 3}, {{1, 2}, {0, 1}, true, counts}); });
  }
}

TEST_F(OnnxOperators, ResizesAsPyTorchDoes) {
  const Tensor a = draw.reals({1, 2, 5, 7});
  const std::string nearest = R"(y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">)";
  expect_op(nearest + "(a, , scales)", a, {{"scales", tensor({1.0, 1.0, 2.0, 1.5})}},
            [](const Tensors& x) { return interpolate(x[0], {.scale_factor = {2, 1.5}}); });
  for (const bool corners : {false, true}) {
    const std::string mode = corners ? "align_corners" : "half_pixel";
    expect_op(R"(y = Resize<mode = "linear", coordinate_transformation_mode = ")" + mode + "\">(a, , , sizes)", a,
              {{"sizes", tensor({1, 2, 8, 3})}},
              [=](const Tensors& x) { return interpolate(x[0], {{8, 3}, {}, Interpolation::bilinear, corners}); });
  }
}

TEST_F(OnnxOperators, ResizesByTheScaleThatPyTorchWasGiven) {
  producer = "pytorch";
  const Tensor a = draw.reals({1, 1, 12, 100});
  for (const double scale : {1.7, 1.15, 1.05, 2.05, 2.0 / 3}) {
    SCOPED_TRACE(scale);
    const NamedTensors scales{{"scales", tensor({1.0, 1.0, scale, scale})}};
    expect_op(R"(y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(a, , scales))", a,
              scales, [=](const Tensors& x) { return interpolate(x[0], {.scale_factor = scale}); });
    expect_op(R"(y = Resize<mode = "linear">(a, , scales))", a, scales, [=](const Tensors& x) {
      return interpolate(x[0], {.scale_factor = scale, .mode = Interpolation::bilinear});
    });
  }
}

TEST_F(OnnxOperators, TakesAsAttributesWhatOpset9Does) {
  const Tensor a = draw.reals({1, 1, 2, 5});
  const auto expect_old = [&](const std::string& nodes, const std::function<Tensor(const Tensor&)>& reference) {
    expect_op(
        nodes, a, {{"scales", tensor({1, 1, 2, 2}, {int64})}}, [&](const Tensors& x) { return reference(x[0]); }, 9);
  };
  expect_old("y = Slice<starts = [1], ends = [-1], axes = [3]>(a)", [](const Tensor& x) { return slice(x, 3, 1, -1); });
  expect_old("y = Pad<pads = [0, 0, 0, 1, 0, 0, 2, 0], value = 2.0>(a)",
             [](const Tensor& x) { return pad(x, {1, 0, 0, 2}, {.value = 2}); });
  expect_old("y = Clip<min = 0.25>(a)", [](const Tensor& x) { return clamp(x, 0.25); });
  expect_old("y, i = TopK<k = 2>(a)", [](const Tensor& x) { return topk(x, 2).values; });
  expect_old("y = Upsample(a, scales)", [](const Tensor& x) { return interpolate(x, {.scale_factor = 2}); });
}

TEST_F(OnnxOperators, GathersAndScattersByCoordinates) {
  const Tensor a = draw.reals({2, 3, 2}), b = draw.reals({2, 2});
  expect_op("y = GatherND<batch_dims = 1>(a, i)", a, {{"i", tensor({{-1}, {1}})}},
            [](const Tensors& x) { return stack({x[0](0, 2), x[0](1, 1)}); });
  const NamedTensors twice{{"i", tensor({{1, -1}, {1, 2}})}};
  const auto replaced = [](const Tensor& x, const Tensor& row) { return index_update(x, {1, 2}, row); };
  expect_op("y = ScatterND(a, i, b)", {a, b}, twice, [&](const Tensors& x) { return replaced(x[0], x[1](1)); });
  expect_op(R"(y = ScatterND<reduction = "mul">(a, i, b))", {a, b}, twice,
            [&](const Tensors& x) { return replaced(x[0], x[0](1, 2) * prod(x[1], 0)); });
  expect_op(
      R"(y = ScatterElements<axis = 1, reduction = "max">(a, i, b))", {b, b * 2}, {{"i", tensor({{-1, 0}, {1, 0}})}},
      [](const Tensors& x) { return maximum(x[0], flip(x[1], 1)); }, 18);
}

TEST_F(OnnxOperators, AttendsWithSharedHeadsAndAPast) {
  const Tensors inputs{draw.reals({2, 4, 2, 3}), draw.reals({2, 2, 2, 3}), draw.reals({2, 2, 3, 3})};
  const auto attended = [](const Tensors& x, const Tensor& mask) {
    const Tensor keys = repeat_interleave(cat({x[2], x[1]}, 2), 2, 1);
    return scaled_dot_product_attention(x[0], keys, keys, {.attn_mask = mask});
  };
  expect_op("y = Attention(a, b, b, , c, c)", inputs, {}, [&](const Tensors& x) { return attended(x, {}); }, 23);
  // The second query sees no key.
  const Tensor mask = tensor({{true}, {false}});
  expect_op(
      "y = Attention<is_causal = 1>(a, b, b, mask, c, c)", inputs, {{"mask", mask}},
      [&](const Tensors& x) { return attended(x, mask & tril(ones({2, 5}, {boolean}), 3)); }, 23);
}

TEST_F(OnnxOperators, RotatesPairsOfFeatures) {
  const Model model = load({"g (float[1, 1, 4] x) => (float y) { y = RotaryEmbedding<num_heads = 1>(x, c, s, i) }",
                            {{"c", tensor({{1.0, 1.0}, {0.0, -1.0}})},
                             {"s", tensor({{0.0, 0.0}, {1.0, 0.0}})},
                             {"i", ones({1, 1}, {int64})}},
                            23});
  EXPECT_THAT(doubles(model(reshape(tensor({1.0, 2.0, 3.0, 4.0}), {1, 1, 4}))), ElementsAre(-3, -2, 1, -4));
}

TEST_F(OnnxOperators, QuantisesToEvenAndSaturates) {
  const Model model =
      load({R"(g (float[n, 2] x) => (int8[n, 2] q, float[n, 2] y, int32[n, 1] p) {
    q = QuantizeLinear(x, scale, zero)
    y = DequantizeLinear(q, scale, zero)
    p = MatMulInteger(q, w)
  })",
            {{"scale", tensor({2.0, 0.5})}, {"zero", tensor({0, -100}, {int8})}, {"w", full({2, 1}, 127, {int8})}}});
  const Tensors results = model({tensor({{5.0, 1.0}, {7.0, -90.0}})});
  EXPECT_TRUE(same_bits(results[0], tensor({{2, -98}, {4, -128}}, {int8})));
  EXPECT_THAT(doubles(results[1]), ElementsAre(4, 1, 8, -14));
  EXPECT_THAT(doubles(results[2]), ElementsAre(-96 * 127, -124 * 127));
  EXPECT_TRUE(model.parameters().empty());
}

TEST_F(OnnxOperators, AQuantisedProductSaturatesWhereThatIsCertain) {
  ModelFile file{"g (int8[1, 1] x) => (int8[1, 1] y) { y = QLinearMatMul(x, s, z, x, s, z, s, z) }",
                 {{"s", scalar(1.0)}, {"z", scalar(0, {int8})}}};
  const auto product = [&] { return load(file)(full({1, 1}, 20, {int8})).item<int>(); };
  EXPECT_EQ(product(), 127);
  file.opset = 21;
  EXPECT_THAT(error_of(product), HasSubstr("lacks an int8 result"));
  file.producer = "onnx.quantize";
  EXPECT_EQ(product(), 127);
}

TEST_F(OnnxOperators, TransformsARealSignalAndBack) {
  const Tensor a = draw.reals({2, 6, 1});
  const Model model =
      load({"g (double[n, t, 1] a) => (double y) { f = DFT<onesided = 1>(a) y = DFT<inverse = 1, onesided = 1>(f) }"});
  EXPECT_TRUE(close_to(model(a), a));
  EXPECT_TRUE(close_to(Model(folder.path() + "/m.onnx", {.outputs = {"f"}})(a)(Slice(), 0, 0), sum(a, {1, 2})));
}

TEST_F(OnnxOperators, ComputesInHalfPrecision) {
  const Tensor w = to(floats({3, 3}), float16), x = to(floats({2, 3}), float16);
  const Model model =
      load({"g (float16[n, 3] x) => (float16[n, 3] y) { p = MatMul(x, w) y = Softmax(p) }", {{"w", w}}});
  EXPECT_TRUE(same_bits(model(x), softmax(matmul(x, w), 1)));
}

TEST_F(OnnxOperators, StepsThroughAPlainRecurrentLayer) {
  const Tensor w = floats({1, 2, 3}), r = floats({1, 2, 2}), x = floats({2, 1, 3});
  const Model model = load({R"(g (float[t, n, 3] x) => (float y) {
    all, y = RNN<hidden_size = 2, activations = ["LeakyRelu"], activation_alpha = [0.5]>(x, w, r)
  })",
                            {{"w", w}, {"r", r}}});
  const Tensor first = leaky_relu(linear(x(0), w(0)), 0.5);
  EXPECT_TRUE(close_to(model(x)(0), leaky_relu(linear(x(1), w(0)) + linear(first, r(0)), 0.5), 1e-6));
}

/// What `layer` gives for the first `length` steps of one sequence, with the weights of an ONNX node in `x[2...]`.
template <class Layer>
Tensor recurrent_reference(const Layer& layer, const Ints& gates, const Tensors& x, int row, int length) {
  Tensors weights;
  for (const int direction : {0, 1}) {
    for (const Tensor& stacked : join({x[2](direction), x[3](direction)}, chunk(x[4](direction), 2))) {
      weights.push_back(index_select(stack(chunk(stacked, std::ssize(gates))), 0, tensor(gates)).flatten(0, 1));
    }
  }
  const Tensor y = nn::call_with(layer, weights, x[0](Slice(0, length), row)).output.reshape({length, 2, 3});
  const Tensor last = stack({y(-1, 0), y(0, 1)});
  return cat({y, zeros({4 - length, 2, 3}, {float64}), unsqueeze(last, 0)});
}

TEST_F(OnnxOperators, RecursOverSequencesOfTheirOwnLengths) {
  const auto check = [&](const std::string& op, const auto& layer, const Ints& gates) {
    const int64_t rows = 3 * std::ssize(gates);
    for (const int second : {2, 4}) {
      expect_op("all, h = " + op + R"(direction = "bidirectional", hidden_size = 3>(a, w, r, bias)" +
                    (second == 4 ? ")" : ", b)") + " last = Unsqueeze(h, zero) y = Concat<axis = 0>(all, last)",
                {draw.reals({4, 2, 5}), tensor({4, second}, {int32})},
                {{"w", draw.reals({2, rows, 5})},
                 {"r", draw.reals({2, rows, 3})},
                 {"bias", draw.reals({2, 2 * rows})},
                 {"zero", tensor({0})}},
                [&](const Tensors& x) {
                  return stack(
                      {recurrent_reference(layer, gates, x, 0, 4), recurrent_reference(layer, gates, x, 1, second)}, 2);
                });
    }
  };
  const nn::RecurrentOptions options{.bidirectional = true, .dtype = float64};
  check("LSTM<", nn::LSTM(5, 3, options), {0, 2, 3, 1});
  check("GRU<linear_before_reset = 1, ", nn::GRU(5, 3, options), {1, 0, 2});
}

}  // namespace
}  // namespace topcell::testing
