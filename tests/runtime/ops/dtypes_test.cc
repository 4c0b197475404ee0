#include <topcell/op.h>

#include <complex>

#include "tests/support/checked_cell.h"
#include "tests/support/derivatives.h"
#include "tests/support/scratch_folder.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Complex64 = std::complex<float>;

TEST(DTypes, PromoteAsInPyTorch) {
  const std::array<DType, 3> cases[] = {{uint8, int8, int16},
                                        {int8, int16, int16},
                                        {uint8, int16, int16},
                                        {int16, int32, int32},
                                        {boolean, int8, int8},
                                        {int64, float16, float16},
                                        {float16, bfloat16, float32},
                                        {int16, bfloat16, bfloat16},
                                        {int64, complex64, complex64},
                                        {float16, complex64, complex64},
                                        {float64, complex64, complex128},
                                        {complex64, complex128, complex128}};
  for (const auto& [a, b, promoted] : cases) {
    EXPECT_EQ(promote_types(a, b), promoted);
    EXPECT_EQ(promote_types(b, a), promoted);
    EXPECT_EQ((ones(1, {a}) * ones(1, {b})).dtype(), promoted);
  }
  EXPECT_EQ((ones(1, {float16}) * scalar(1, {float64})).dtype(), float16);
  EXPECT_EQ((ones(1, {int32}) * scalar(1, {float16})).dtype(), float16);
  EXPECT_EQ((ones(1) * std::complex(0.0, 1.0)).dtype(), complex64);
  EXPECT_EQ((ones(1, {float64}) * Complex64(0, 1)).dtype(), complex128);
}

TEST(NarrowIntegers, GiveWhatInt64DoesOnceItHasWrapped) {
  const Tensor index = tensor({1, 1}, {int32});
  const OfTensor functions[] = {
      [](const Tensor& x) { return -abs(x) * x + x; },
      [](const Tensor& x) { return pow(x, 3) ^ ~x; },
      [](const Tensor& x) { return floor_divide(x, -1) + remainder(x, 7); },
      [](const Tensor& x) { return matmul(x, transpose(x)); },
      [](const Tensor& x) { return sort(clamp(x, -5, 100)).values; },
      [](const Tensor& x) { return amax(where(x > 3, x, 0), 1); },
      [&](const Tensor& x) { return index_add(x, 0, index, x); },
      [&](const Tensor& x) { return scatter_add(x(0), 0, index, x(1)); },
  };
  const Tensor wide = tensor({{-128, 127, 3}, {100, -7, 0}});
  for (const DType dtype : {int8, int16}) {
    const Tensor x = to(wide, dtype);
    for (const OfTensor& function : functions) EXPECT_TRUE(same_bits(function(x), to(function(wide), dtype)));
    EXPECT_TRUE(same_bits(cumsum(x, 1), cumsum(wide, 1)));
    EXPECT_TRUE(same_bits(sum(x), sum(wide)));
    EXPECT_TRUE(same_bits(x / 2, wide / 2));
    EXPECT_EQ(text_of(x), text_of(wide));
  }
}

TEST(NarrowIntegers, ANumberBeyondThemNeverWraps) {
  const Tensor x = tensor(std::vector<int8_t>{-128, 127});
  EXPECT_THAT(doubles(x < 128), ElementsAre(1, 1));
  EXPECT_THAT(error_of([&] { x + 200; }), HasSubstr("does not fit in int8"));
  EXPECT_THAT(error_of([&] { full(1, 40000, {int16}); }), HasSubstr("does not fit in int16"));
  EXPECT_THAT(error_of([&] { tensor(std::vector<int8_t>{-1}, {uint8}); }), HasSubstr("does not fit in uint8"));
  EXPECT_THAT(error_of([&] { randint(0, 129, {1}, {int8}); }), HasSubstr("cannot hold"));
}

TEST(Halves, AnOpAndItsGradientAreRoundedOnce) {
  const Tensor classes = tensor({0, 5, 2, 1});
  const OfTensor functions[] = {
      [](const Tensor& x) { return x * 0.1; },
      [](const Tensor& x) { return gelu(x); },
      [](const Tensor& x) { return var(x, 1); },
      [](const Tensor& x) { return logsumexp(x, 0); },
      [](const Tensor& x) { return rms_norm(x, 6); },
      [](const Tensor& x) { return batch_norm(x, {}, {}, {}, {}, {.training = true}); },
      [](const Tensor& x) { return einsum("ij->j", x); },
      [](const Tensor& x) { return sort(x).values; },
      [](const Tensor& x) {
        return interpolate(reshape(x, {1, 1, 4, 6}), {.scale_factor = {1.5, 2}, .mode = Interpolation::bilinear});
      },
      [&](const Tensor& x) { return cross_entropy(x, classes); },
      [&](const Tensor& x) { return embedding(zeros(300, {int64}), x); },
  };
  for (const DType dtype : {float16, bfloat16}) {
    // Their squares are beyond `float16`.
    const Tensor x = Draw().reals({4, 6}, -300, 300, dtype);
    for (const OfTensor& function : functions) {
      SCOPED_TRACE(std::string(name_of(dtype)) + ", function " + std::to_string(&function - functions));
      EXPECT_TRUE(same_bits(function(x), to(function(to(x, float32)), dtype)));
      EXPECT_TRUE(same_bits(slope_of(function)(x), to(slope_of(function)(to(x, float32)), dtype)));
    }
  }
}

TEST(Halves, AProductHasTheBitsOfTheRoundedOneInFloat32) {
  Draw draw;
  const std::array<int64_t, 3> sizes[] = {{1, 70, 67}, {1, 3, 5}, {70, 67, 1}, {7, 600, 260}, {1, 33, 1025}, {2, 0, 3}};
  const OfTensor layouts[] = {[](const Tensor& x) { return x; },
                              [](const Tensor& x) { return transpose(contiguous(transpose(x))); },
                              [](const Tensor& x) { return select(stack({x, x}, -1), -1, 0); }};
  const Isa widest = isa();
  for (const auto& [m, k, n] : sizes) {
    for (const DType dtype : {float16, bfloat16}) {
      const Tensor a = draw.reals({m, k}, -1, 1, dtype), b = draw.reals({n, k}, -1, 1, dtype),
                   bias = draw.reals({n}, -1, 1, dtype);
      for (const Isa each : {Isa::baseline, Isa::avx2, Isa::avx512}) {
        set_isa(each);
        const Tensor expected = to(linear(to(a, float32), to(b, float32), to(bias, float32)), dtype);
        const Tensor unbiased = to(linear(to(a, float32), to(b, float32)), dtype);
        for (const OfTensor& layout : layouts) {
          EXPECT_TRUE(same_bits(linear(layout(a), layout(b), bias), expected)) << m << " " << k << " " << n;
          EXPECT_TRUE(same_bits(matmul(layout(a), transpose(layout(b))), unbiased)) << m << " " << k << " " << n;
        }
      }
    }
  }
  set_isa(widest);
}

TEST(Halves, AViewSharesItsElementsAndANumberIsComparedAsAHalf) {
  const Tensor x = zeros({2, 2}, {bfloat16});
  select(transpose(x), 0, 1).copy_from(0.1);
  EXPECT_THAT(doubles(x == 0.1), ElementsAre(0, 1, 0, 1));
  EXPECT_TRUE(all(to(x, float16) < 1e9).item<bool>());
  EXPECT_THAT(error_of([&] { matmul(x, ones({2, 2})); }), HasSubstr("must have one dtype"));
  EXPECT_THAT(error_of([&] { softmax(x, 2); }), HasSubstr("softmax(bfloat16[2, 2]"));
}

TEST(Halves, NormsTakeWeightsAndStatisticsOfEitherWidth) {
  const Tensor x = tensor({{1.0}, {3.0}}, {bfloat16});
  for (const DType dtype : {bfloat16, float32}) {
    const Tensor mean = buffer(zeros(1, {dtype})), variance = buffer(ones(1, {dtype})), weight = ones(1, {dtype});
    EXPECT_TRUE(same_bits(batch_norm(x, mean, variance, weight, {}, {.training = true, .momentum = 0.5}), x - 2));
    EXPECT_EQ(mean.item<double>(), 1);
    EXPECT_EQ(variance.item<double>(), 1.5);
    EXPECT_EQ(layer_norm(x, 1, weight).dtype(), bfloat16);
  }
}

TEST(Halves, WeightsOfBinsAreAddedInFloat64) {
  EXPECT_TRUE(same_bits(bincount(zeros(257, {int64}), ones(257, {bfloat16})), full(1, 257, {float64})));
}

TEST(Halves, UnevenListsOfDimsAreRefused) {
  const Tensor x = ones({2, 2}, {float16});
  EXPECT_THAT(error_of([&] { tensordot(x, x, {0}, {1, 0, 1}); }), HasSubstr("as many dims"));
}

TEST(Halves, AnInstanceNormMovesItsRunningStatistics) {
  for (const DType half : {float16, bfloat16}) {
    const Tensor x = reshape(tensor({1.0, 3.0}, {half}), {1, 1, 2});
    for (const DType dtype : {half, float32}) {
      const Tensor mean = buffer(zeros(1, {dtype})), variance = buffer(ones(1, {dtype}));
      const auto norm = [&](const Tensor& y) { return instance_norm(y, mean, variance, {}, {}, {.momentum = 0.5}); };
      EXPECT_TRUE(same_bits(norm(x), x - 2));
      EXPECT_EQ(mean.item<double>(), 1);
      EXPECT_EQ(variance.item<double>(), 1.5);
      EXPECT_TRUE(same_bits(jit(norm)(x), x - 2));
      EXPECT_EQ(mean.item<double>(), 1.5);
      EXPECT_EQ(variance.item<double>(), 1.75);
    }
  }
}

TEST(Halves, AUniformDrawStaysBelowOne) {
  const Tensor draws = rand({5000}, {bfloat16, Generator(1)});
  EXPECT_EQ(max(draws).item<double>(), 255.0 / 256);
  EXPECT_NEAR(mean(draws).item<double>(), 0.5, 0.02);
}

struct HalvedByHand {
  static constexpr const char* name = "halved_by_hand";
  static constexpr bool differentiable = false;

  void compute(Tensor& out, const Tensor& x) const { *op::mutable_data<float>(out) = *x.data<float>() / 2; }
};

TEST(Halves, AUsersOpGetsFloat32AndNoComplexNumbers) {
  EXPECT_TRUE(same_bits(op::call(HalvedByHand{}, scalar(3, {float16})), scalar(1.5, {float16})));
  EXPECT_THAT(error_of([] { op::call(HalvedByHand{}, scalar(3, {complex64})); }),
              HasSubstr("halved_by_hand(complex64[]): is not defined for complex64"));
}

TEST(Halves, AModelTrainsInACellAndUnderJit) {
  for (const DType dtype : {float16, bfloat16}) {
    const nn::LSTM recurrent(4, 4, {.dtype = dtype});
    const nn::Linear layer(4, 3, {.dtype = dtype});
    const Tensors parameters = join(recurrent.parameters(), layer.parameters());
    const auto logits = [&](const Tensor& x) { return layer(layer_norm(mean(recurrent(x).output, 0), 4)); };
    const auto jitted = jit(logits);
    optim::SGD optimizer(parameters, {.lr = 0.1, .momentum = 0.5});
    CheckedCell cell;
    const Tensor data = cell.draw.reals({2, 6, 4}, -1, 1, dtype);
    const auto loss_of = [&](const Tensor& scores) { return cross_entropy(scores, zeros(scores.size(0), {int64})); };
    const auto first = loss_of(logits(data)).item<double>();
    Outcome outcome = Outcome::none;
    for (const int64_t rows : {2, 2, 3, 4, 5, 6}) {
      const Tensor x = narrow(data, 1, 0, rows);
      EXPECT_TRUE(same_bits(jitted(x), logits(x)));
      outcome = cell.step(x, parameters, [&] { return loss_of(checkpoint(logits, x)); });
      optimizer.step(cell.gradients);
    }
    EXPECT_EQ(outcome, Outcome::reused);
    EXPECT_LT(loss_of(logits(data)).item<double>(), first / 2);
  }
}

TEST(Halves, AnUpdateIsRoundedOnce) {
  Draw draw;
  const Tensor gradient = draw.reals({3, 1000}, -1e-3, 1e-3, float16);
  const Tensor weights = draw.reals({3, 1000}, -1, 1, float16), wide = to(weights, float32);
  adam_update(weights, gradient, zeros_like(weights), zeros_like(weights), 1, {});
  adam_update(wide, to(gradient, float32), zeros_like(wide), zeros_like(wide), 1, {});
  EXPECT_TRUE(same_bits(weights, to(wide, float16)));
}

TEST(Halves, GradientsWhoseNormIsBeyondFloat16AreClipped) {
  const Tensor weight = parameter(zeros(4, {float16}));
  Gradients gradients(weight, full(4, 40000, {float16}));
  EXPECT_EQ(optim::clip_grad_norm(gradients, 1), 80000);
  EXPECT_THAT(doubles(gradients[weight]), ::testing::Each(0.5));
}

TEST(ComplexNumbers, AreMadeReadCastAndPrinted) {
  const std::vector<Complex64> numbers{{1.5, -2}, {0, 10}};
  const Tensor z = tensor(numbers);
  EXPECT_EQ(z.to_vector<Complex64>(), numbers);
  EXPECT_EQ(z(1).item<std::complex<double>>(), std::complex(0.0, 10.0));
  EXPECT_EQ(text_of(z), "[1.5-2.j  0.0+10.j]");
  EXPECT_THAT(doubles(to(z, float16)), ElementsAre(1.5, 0));
  EXPECT_THAT(doubles(to(z, boolean)), ElementsAre(1, 1));
  EXPECT_THAT(error_of([&] { z(0).item<double>(); }), HasSubstr("std::complex"));
  EXPECT_FALSE(allclose(z, conj(z)));
  EXPECT_NEAR(mean(square(abs(randn({4000}, {complex64, Generator(1)})))).item<double>(), 1, 0.06);

  imag(z).copy_from(3);
  EXPECT_EQ(z.data<Complex64>()[0], Complex64(1.5, 3));
}

TEST(ComplexNumbers, TheEdges) {
  const auto magnitude = [](const Tensor& pairs) { return abs(view_as_complex(pairs)); };
  EXPECT_FLOAT_EQ(magnitude(tensor({3e30, 4e30})).item<float>(), 5e30F);
  EXPECT_THAT(doubles(slope_of(magnitude)(zeros(2))), ElementsAre(0, 0));
  EXPECT_EQ(pow(Complex64(0, 1), scalar(2)).item<Complex64>(), Complex64(-1, 0));
  EXPECT_EQ(pow(zeros(1, {complex64}), 0).item<Complex64>(), Complex64(1, 0));
  EXPECT_THAT(angle(tensor({-1.0, -0.0, 2.0})).to_vector<float>(), ElementsAre(std::acos(-1.0F), 0, 0));
  // Pairs that start at an odd element are copied.
  EXPECT_EQ(view_as_complex(slice(arange(3.0), 0, 1)).item<Complex64>(), Complex64(1, 2));
}

TEST(ComplexNumbers, ComposedOpsHaveTheirValuesAndGradients) {
  using Z = const Tensor&;
  const Tensor index = tensor({2, 0}), rows = tensor({{2, 0, 1}, {1, 2, 0}}), mask = tensor({true, false, true});
  const auto image = [](Z z) { return reshape(z, {1, 3, 3}); };
  const OfTensor linear_functions[] = {
      [](Z z) { return repeat_interleave(z, 2, 1); },
      [&](Z z) { return repeat_interleave(z(0), rows(0)); },
      [&](Z z) { return masked_scatter(z, mask, transpose(z)); },
      [&](Z z) { return scatter(z, 1, rows, transpose(z)); },
      [&](Z z) { return index_copy(z, 0, index, narrow(z, 0, 0, 2)); },
      [&](Z z) { return index_fill(z, 1, index, z(1, 1)); },
      [&](Z z) { return take_along_dim(z(0), index, 0); },
      [](Z z) { return pixel_shuffle(reshape(z, {9, 1, 1}), 3); },
      [&](Z z) { return pixel_unshuffle(image(z), 3); },
      [&](Z z) { return unfold(image(z), 2, {.padding = 1}); },
      [](Z z) { return diag(diag(z)) + trace(z); },
      [](Z z) { return diff(z); },
  };
  const OfTensor products[] = {
      [](Z z) { return kron(z, z(0)); },
      [](Z z) { return cross(z(0), z(1)); },
      [](Z z) { return outer(z(0), z(1)) * dot(z(1), z(2)); },
      [](Z z) { return tensordot(z, z, 1); },
  };
  const Tensor pairs = Draw().reals({3, 3, 2}), z = view_as_complex(pairs);
  const auto has_true_gradient = [&](const OfTensor& function) {
    const auto on_pairs = [&](const Tensors& x) -> Tensors { return view_as_real(function(view_as_complex(x[0]))); };
    return static_cast<bool>(gradcheck(on_pairs, Tensors(pairs)));
  };
  for (const OfTensor& function : linear_functions) {
    SCOPED_TRACE(&function - linear_functions);
    EXPECT_TRUE(allclose(function(z), complex(function(real(z)), function(imag(z)))));
    EXPECT_TRUE(has_true_gradient(function));
  }
  for (const OfTensor& function : products) EXPECT_TRUE(has_true_gradient(function)) << &function - products;
  EXPECT_TRUE(allclose(kron(z(0), z(1)), flatten(outer(z(0), z(1)))));
  EXPECT_TRUE(allclose(cross(z(0), z(1))(2), z(0, 0) * z(1, 1) - z(0, 1) * z(1, 0)));
}

TEST(ComplexNumbers, OtherOpsRefuseThemByName) {
  const Tensor z = parameter(ones({2, 2}, {complex128}));
  const std::pair<const char*, std::function<void()>> cases[] = {
      {"sin(", [&] { sin(z); }},
      {"lt(", [&] { lt(z, 1); }},
      {"var(", [&] { var(z); }},
      {"mse_loss(", [&] { mse_loss(z, z); }},
      {"sort(", [&] { sort(z); }},
      {"vector_norm(", [&] { vector_norm(z); }},
      {"jacobian(", [&] { jacobian([](const Tensors& x) { return x; }, Tensors(z)); }}};
  for (const auto& [name, call] : cases) {
    EXPECT_THAT(error_of(call), ::testing::AllOf(::testing::StartsWith(name), HasSubstr("not defined for complex128")));
  }
  Tape tape;
  EXPECT_THAT(error_of([&] { tape.gradient(sum(z), z); }), HasSubstr("is complex and has no seed"));
}

TEST(ComplexNumbers, LargeStridedOperandsAreFusedAndMoved) {
  CheckedCell cell;
  const Tensor matrix = view_as_complex(cell.draw.reals({130, 70, 2})),
               row = view_as_complex(cell.draw.reals({130, 2}));
  const auto forward = [&] { return view_as_real(square(transpose(matrix) * row + 1) - row); };
  for (const Outcome outcome : {Outcome::recorded, Outcome::reused, Outcome::reused}) {
    EXPECT_EQ(cell.step({matrix, row}, {matrix, row}, forward), outcome);
  }
  const Tensor turned = permute(view_as_real(matrix), {1, 0, 2});
  EXPECT_TRUE(same_bits(view_as_real(contiguous(transpose(matrix))), turned));
  EXPECT_TRUE(same_bits(transpose(matrix) * row, view_as_complex(turned) * clone(expand(row, {70, 130}))));
}

TEST(ComplexNumbers, AParameterDescendsToItsTarget) {
  const Tensor z = parameter(zeros(3, {complex64}));
  optim::SGD optimizer(z, {.lr = 0.5});
  CheckedCell cell;
  cell.step({}, z, [&] { return sum(square(abs(z - Complex64(3, -4)))); });
  EXPECT_FLOAT_EQ(optim::clip_grad_norm(cell.gradients, 100), std::sqrt(300));
  optimizer.step(cell.gradients);
  EXPECT_TRUE(allclose(z, ones(3) * Complex64(3, -4)));
}

TEST(DTypes, TheNewOnesPassThroughFilesAndDLPack) {
  const ScratchFolder folder;
  const Tensor z = view_as_complex(Draw().reals({3, 2, 2}, -100, 100));
  for (const DType dtype : {int8, int16, complex64, complex128}) {
    const Tensor x = transpose(to(z, dtype));
    for (const char* name : {"/x.npy", "/x.safetensors"}) {
      write_tensor(folder.path() + name, x);
      EXPECT_TRUE(same_bits(read_tensor(folder.path() + name), x)) << dtype << name;
    }
    EXPECT_TRUE(same_bits(from_dlpack(to_dlpack(x)), x));
  }
}

}  // namespace
}  // namespace topcell::testing
