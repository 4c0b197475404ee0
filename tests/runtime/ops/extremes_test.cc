// Sizes and numbers at the ends of their ranges.

#include <gmock/gmock.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/shapes/attributes.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t vast = int64_t{1} << 50;

/// The result and the gradient by `x` of its sum.
std::pair<Tensor, Tensor> with_slope(const Tensor& x, const std::function<Tensor()>& function) {
  Tape tape;
  tape.watch(x);
  const Tensor y = function();
  return {y, tape.gradient(sum(y), x)[0]};
}

TEST(Extremes, OneLimitOnSizesHoldsForEveryDtype) {
  const int64_t most = int64_t{1} << 56;
  const Tensor flags = zeros({1, 1, most, 0}, {boolean});
  EXPECT_EQ(diagonal(to(flags, float64)).shape(), (Ints{most, 0, 1}));
  EXPECT_THAT(error_of([&] { cat({flags, flags}); }), HasSubstr("at most 2^56"));
  EXPECT_THAT(error_of([&] { expand(scalar(true), most + 1); }), HasSubstr("at most 2^56"));
}

TEST(Extremes, AConvolutionOfNoChannelsGivesItsBias) {
  const int64_t side = 1 << 27;
  const Tensor x = zeros({1, 0, side, side}), weight = zeros({2, 0, side, side});
  const auto [y, slope] = with_slope(weight, [&] { return conv2d(x, weight, tensor({4.0, 5.0})); });
  EXPECT_THAT(doubles(y), ElementsAre(4, 5));
  EXPECT_EQ(slope.shape(), weight.shape());
  const int64_t cut = side - 1;
  const Tensor back = conv_transpose2d(x, zeros({0, 2, side, side}), tensor({4.0, 5.0}), {.padding = cut});
  EXPECT_THAT(doubles(back), ElementsAre(4, 5));
}

TEST(Extremes, AClassLossOfNoTargetsIsZeroWhateverTheBatch) {
  const Tensor x = zeros({vast, 3, 0});
  const auto [loss, slope] =
      with_slope(x, [&] { return cross_entropy(x, zeros({vast, 0}, {int64}), {.reduction = Reduction::sum}); });
  EXPECT_THAT(doubles(loss), ElementsAre(0));
  EXPECT_EQ(slope.shape(), x.shape());
}

TEST(Extremes, AMaxPoolDoesNotWalkThroughVastPadding) {
  const Tensor x = randn({1, 4096, 7});
  const int64_t width = 1 << 30;
  EXPECT_TRUE(same_bits(max_pool1d(x, width, {.ceil_mode = true}), amax(x, -1, true)));
  EXPECT_TRUE(same_bits(max_pool1d(x, width + 1, {.padding = width / 2}), amax(x, -1, true)));
}

TEST(Extremes, APoolWithNoWindowsHasAZeroGradient) {
  const Tensor x = ones({1, 2, 2});
  for (const Ints& size : {Ints{0, vast}, Ints{vast, 0}}) {
    EXPECT_TRUE(same_bits(with_slope(x, [&] { return adaptive_avg_pool2d(x, size); }).second, zeros_like(x)));
  }
}

TEST(Extremes, TheGradientOfARollUndoesAnyShift) {
  const Tensor x = zeros(3);
  for (const int64_t shift : {INT64_MIN, INT64_MAX}) {
    const Tensor weights = roll(arange(3.0), shift);
    EXPECT_THAT(doubles(with_slope(x, [&] { return roll(x, shift) * weights; }).second), ElementsAre(0, 1, 2));
  }
}

TEST(Extremes, AListIsNotTakenForOneInteger) {
  const Tensor two = tensor({1, 3});
  const std::function<void()> calls[] = {
      [&] { randint(two, 9, 2); },  [&] { multinomial(ones(4), two); },   [&] { eye(two); },
      [&] { linspace(0, 1, two); }, [&] { diagonal(ones({4, 4}), two); }, [&] { one_hot(scalar(0), two); },
      [&] { randperm(two); },       [&] { topk(ones(4), two); },          [&] { group_norm(ones({1, 4}), two); }};
  for (const auto& call : calls) EXPECT_THAT(error_of(call), HasSubstr(" one ")) << "call " << &call - calls;
}

TEST(Extremes, APrimitiveChecksItsDim) {
  const Tensor x = ones({2, 2});
  const Tensor* inputs[] = {&x};
  for (const char* name : {"split", "unbind", "prod", "cumsum", "softmax", "cat", "arg_extreme"}) {
    for (const int dim : {-1, 2, INT32_MAX, INT32_MIN}) {
      const detail::Definition& definition = *find_primitive(name);
      std::vector<uint64_t> words(definition.attribute_words);
      set_attribute(definition, words, {"dim", Scalar(dim)});
      std::vector<Tensor> results(definition.result_count(words.data()));
      const auto run = [&] { detail::execute({&definition, words.data()}, op::Inputs(inputs), results); };
      EXPECT_THAT(error_of(run), HasSubstr("dim")) << name << ' ' << dim;
    }
  }
}

TEST(Extremes, NarrowIntegersAreSummedWithoutAWideCopy) {
  const Tensor x = to(Draw().integers({3, 701, 1001}, 256), uint8);
  for (const Tensor& input : {x, permute(x, {2, 0, 1}), x > 99, to(x, int32) * -99999}) {
    for (const Ints& dims : {Ints(), Ints(0), Ints(1), Ints(2), Ints{0, 2}}) {
      EXPECT_TRUE(same_bits(sum(input, dims), sum(to(input, int64), dims))) << input.dtype() << dims;
    }
  }
  const Tensor flags = ones(1 << 22, {boolean});
  release_pool();
  const int64_t before = pool_bytes();
  EXPECT_EQ(sum(flags).item<int64_t>(), flags.numel());
  EXPECT_LT(pool_bytes() - before, flags.numel());
}

}  // namespace
}  // namespace topcell::testing
