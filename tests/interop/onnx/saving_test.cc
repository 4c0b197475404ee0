#include <onnx/checker.h>

#include <filesystem>

#include "tests/interop/onnx/fixture.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class OnnxSaving : public Onnx {
 protected:
  /// What was saved, once ONNX's checker has passed it.
  Model reloaded() const {
    EXPECT_NO_THROW(::onnx::checker::check_model(path));
    return Model(path);
  }

  /// Saves a function of `x`, whose negative sizes stand for symbols, and compares at two values of each.
  void expect_saved(const Ints& shape, const std::function<Tensors(const Tensor&)>& function) {
    std::vector<Spec::Dim> dims;
    for (const int64_t size : shape) dims.push_back(size < 0 ? Spec::Dim(Symbol("n" + text_of(-size))) : size);
    onnx::save(path, jit(function), {{"x", Spec(float32, dims)}});
    const Model model = reloaded();
    for (const int64_t more : {0, 3}) {
      Ints sizes;
      for (const int64_t size : shape) sizes.push_back(size < 0 ? more - size : size);
      const Tensor x = floats(sizes);
      const Tensors expected = function(x), actual = model({x});
      for (size_t k = 0; k < expected.size(); ++k) {
        EXPECT_EQ(actual[k].dtype(), expected[k].dtype()) << k;
        EXPECT_TRUE(close_to(actual[k], expected[k], 1e-5)) << k;
      }
    }
  }

  const std::string path = folder.path() + "/saved.onnx";
};

TEST_F(OnnxSaving, ALoadedModelKeepsItsTrainedWeightsAndTheirRoles) {
  Model model = load({.text = R"(g (float[n, 2] x) => (float[n, 2] y) {
                        twin = Identity(w)
                        h = own.scaled(x, w)
                        y = If<then_branch = yes () => (float[n, 2] r) <float[1] b = {5.0}> { r = Sum(h, b, twin, mask) },
                               else_branch = no () => (float[n, 2] r) { r = Neg(h) }>(always)
                      })",
                      .initializers = {{"w", floats(2)}, {"mask", tensor({0.0, -INFINITY})}, {"always", scalar(true)}},
                      .producer = "pytorch",
                      .functions = {"scaled (a, b) => (c) { c = Mul(a, b) }"}});
  for (const Tensor& weight : model.parameters()) weight.copy_from(floats(weight.shape()));
  const Tensor x = floats({3, 2}), y = model(x);
  model.to(float64);
  onnx::save(path, model);
  const Model again = reloaded();
  EXPECT_TRUE(same_bits(again(x), y));
  EXPECT_EQ(again.parameters().size(), 4);
  EXPECT_FALSE(tensor_named(again.state(), "mask").is_trainable());
}

TEST_F(OnnxSaving, ACutModelGainsItsOutputsTypeAndMayKeepItsDataOutside) {
  const Model model = load({"g (float[n, 20] x) => (float[n, 1] y) { h = MatMul(x, w) y = MatMul(h, v) }",
                            {{"w", floats({20, 30})}, {"v", floats({30, 1})}}},
                           {.without_head = true});
  onnx::save(path, model, {.external_data = true});
  EXPECT_EQ(std::filesystem::file_size(path + ".data"), 20 * 30 * 4);
  const Tensor x = floats({2, 20});
  EXPECT_TRUE(same_bits(reloaded()(x), model(x)));
}

TEST_F(OnnxSaving, AFunctionKeepsItsSymbolsAndItsModulesNames) {
  nn::Sequential net{nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Dropout(0.5)};
  const auto function = jit([&](const Tensor& x, const Tensor& y) { return net(x) * 2 + y; });
  const std::vector<onnx::NamedSpec> inputs{{"x", Spec(float32, {Symbol("rows"), 3})}, {"y", Spec(float32, {4})}};
  EXPECT_THAT(error_of([&] { onnx::save(path, function, inputs); }), AllOf(HasSubstr("dropout"), HasSubstr("eval()")));
  EXPECT_FALSE(std::filesystem::exists(path));
  net.eval();
  onnx::save(path, function, inputs, {.outputs = {"scores"}});
  const Model model = reloaded();
  EXPECT_THAT(model.outputs(), ElementsAre("scores"));
  EXPECT_EQ(text_of(model.inputs()[0].spec), "float32[rows, 3]");
  EXPECT_EQ(model.parameters().size(), 4);
  EXPECT_THAT(copy_state(model.state(), net.state(), {.strict = false}).extra, ElementsAre("1.num_batches_tracked"));

  EXPECT_THAT(error_of([&] { onnx::save(path, function, {inputs[0]}); }), HasSubstr("fewer inputs"));
  EXPECT_THAT(error_of([&] { onnx::save(path, function, inputs, {.outputs = {"x"}}); }), HasSubstr("name of its own"));
  EXPECT_THAT(error_of([&] { onnx::save(path + "/no/m.onnx", function, inputs); }), HasSubstr("cannot write 'm.onnx'"));
}

TEST_F(OnnxSaving, WritesElementwiseOps) {
  expect_saved({-2, 3}, [](const Tensor& x) -> Tensors {
    const Tensor p = abs(x) + 1.5, whole = to(x * 9, int64), flags = x > 0;
    return {x,
            acos(x) + asin(x) + atan(x) + cos(x) + cosh(x) + sin(x) + sinh(x) + tan(x) + tanh(x) + erf(x),
            acosh(p) + asinh(x) + atanh(x) + exp(x) + expm1(x) + log(p) + log1p(x) + log2(p) + log10(p),
            sqrt(p) + rsqrt(p) + square(x) - reciprocal(p) * pow(p, x) / -p,
            ceil(x * 3) + floor(x * 3) + round(x * 3) + trunc(x * 3) + sign(x) + x % 0.3 + fmod(x, 0.3),
            relu(x) + relu6(x * 9) + elu(x, 0.5) + leaky_relu(x, 0.2) + sigmoid(x) + silu(x) + softplus(x) + mish(x),
            gelu(x) + gelu(x, {Approximation::tanh}) + hardswish(x * 5) + hardsigmoid(x * 5) + softsign(x),
            clamp(x, -0.5, 0.25) + maximum(x, 0.1) + minimum(x, 0.1) + floor_divide(x, 0.3),
            floor_divide(whole, -4) * 100 + whole % 4,
            ((flags & (x <= 0.5)) | (x < -0.5)) ^ ~(whole != 3) ^ (x >= 0.25),
            where(flags, isfinite(log(x)), isnan(log(x))) | isinf(x / whole)};
  });
}

TEST_F(OnnxSaving, WritesReductionsAndLosses) {
  expect_saved({-2, 3, -4}, [](const Tensor& x) -> Tensors {
    const Tensor labels = argmax(x, 1);
    return {sum(x) + mean(x) + max(x) + mse_loss(x, x * x) + cross_entropy(x, labels),
            sum(x, 1) + mean(x, 1) + amin(x, 1) + prod(x, 1) + logsumexp(x, 1) + var(x, 1) + vector_norm(x, 2, 1),
            nll_loss(log_softmax(x, 1), labels, {.ignore_index = 1, .reduction = Reduction::none}),
            cumsum(x, 0) + softmax(x, -1) + sort(x, 1).values,
            topk(x, 2, -1, {.largest = false}).indices,
            any(x > 0.5, 1),
            sum(x > 0),
            one_hot(labels, 3)};
  });
}

TEST_F(OnnxSaving, WritesViewsAndPicks) {
  expect_saved({-3, 4, -5}, [](const Tensor& x) -> Tensors {
    const Tensor rows = size_of(x, 0), order = argsort(x, 1), two = tensor({2, 0});
    return {
        reshape(x, {rows, -1}) + flatten(x, 1),
        expand(unsqueeze(select(x, 1, -1), 1), {-1, 2, -1}),
        squeeze(narrow(permute(x, {2, 0, 1}), 2, -1, 1), 2),
        x(Slice(1), new_axis, 2, Slice({}, {}, -2)),
        cat({chunk(x, 2, 1)[1], split(x, {1, 3}, 1)[1], stack(unbind(x, 1), 1), slice(x, 1, 1, 9, 2)}, 1),
        flip(x, {0, 2}) + roll(x, -2, 2) + triu(x, 1) + gather(x, 1, order) + scatter_add(x, 1, order, x),
        tile(x, {2, 1}),
        slice_scatter(x, slice(x, 1, 0, 2), 1, 1, 9, 2),
        pad(x, {1, -1, 0, 2}, {.value = 3}),
        pad(x, {2, 1}, {PadMode::reflect}) + pad(x, {2, 1}, {PadMode::replicate}) + pad(x, {2, 1}, {PadMode::circular}),
        index_add(x, 1, two, index_select(x, 1, two)) + scatter(x, 1, order, x),
        x(arange(rows), tensor({-1})),
        masked_select(x, x > 0),
        nonzero(x > 0.5),
        linspace(0, 1, rows) + arange(rows, {float32}),
        einsum("abc,adc->abd", {x, x})};
  });
}

TEST_F(OnnxSaving, WritesLayersOfImages) {
  const Tensor w = floats({4, 2, 3, 2}), bias = floats(4), volume = floats({2, 1, 2, 2, 2});
  expect_saved({-2, 4, -6, -7}, [&](const Tensor& x) -> Tensors {
    return {conv2d(x, w, bias, {.stride = {2, 1}, .padding = 1, .groups = 2}),
            conv2d(x(0), w, {}, {.dilation = {1, 3}, .groups = 2, .same_padding = true}),
            conv1d(x(ellipsis, 0), w(ellipsis, 0), bias, {.padding = 2, .groups = 2}),
            conv3d(unsqueeze(x, 1), volume),
            conv_transpose2d(x, w, {}, {.stride = 2, .padding = 1, .output_padding = 1}),
            max_pool2d(x, 3, {.stride = 2, .padding = 1, .ceil_mode = true}),
            avg_pool2d(x, 3, {.padding = 1, .count_include_pad = false}),
            max_pool1d(x(0), 2),
            adaptive_avg_pool2d(x, {4, 1}),
            group_norm(x, 2, bias, bias) + batch_norm(x, bias, abs(bias), bias, bias),
            batch_norm(x, {}, {}, bias, {}, {.training = true}) + instance_norm(x),
            pixel_shuffle(x, 2),
            interpolate(x, {.scale_factor = 1.5}),
            interpolate(x, {.scale_factor = 1.7, .mode = Interpolation::bilinear}),
            interpolate(x, {.size = {3, 9}, .mode = Interpolation::bilinear, .align_corners = true})};
  });
}

TEST_F(OnnxSaving, WritesLayersOfSequences) {
  const auto recurrent = [&](const std::string& op, int64_t gates) {
    return load({"g (float[t, n, 4] x) => (float y) { y = " + op + "hidden_size = 3>(x, w, r) }",
                 {{"w", floats({1, 3 * gates, 4})}, {"r", floats({1, 3 * gates, 3})}}});
  };
  const Model lstm = recurrent("LSTM<", 4), gru = recurrent("GRU<linear_before_reset = 1, ", 3);
  const Tensor w = floats({5, 4}), gain = floats(4);
  expect_saved({-3, -2, 4}, [&](const Tensor& x) -> Tensors {
    const Tensor mask = unsqueeze(x(ellipsis, 0) > 0, 1);
    return {linear(layer_norm(x, 4, gain, gain) + layer_norm(x, 4) + rms_norm(x, 4, gain), w, w(ellipsis, 0)),
            embedding(argmax(x, -1), w),
            scaled_dot_product_attention(x, x * 2, x, {.is_causal = true}),
            scaled_dot_product_attention(x, x, x, {.attn_mask = mask, .scale = 0.3}),
            scaled_dot_product_attention(cat({x, x * 2}), x, x, {.attn_mask = x(0, 0, 0), .enable_gqa = true}),
            einsum("abc,adc,ec->bde", {x, x, w}),
            lstm(x),
            gru(x)};
  });
  const nn::LSTM unrolled(4, 3);
  expect_saved({2, -2, 4}, [&](const Tensor& x) -> Tensors { return unrolled(x).output; });
}

}  // namespace
}  // namespace topcell::testing
