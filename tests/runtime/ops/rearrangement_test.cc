#include <gmock/gmock.h>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Rearrangements, AResultIsACopyEvenIfNothingMoves) {
  const Tensor x = ones({2, 2});
  for (const Tensor& y : {flip(x, {}), roll(x, 0), tile(x, 1), pad(x, {0, 0}), tril(x, 9)}) y.copy_from(0);
  diagonal(x, 1).copy_from(5);
  EXPECT_THAT(doubles(x), ElementsAre(1, 5, 1, 1));
}

TEST(Rearrangements, TakeExtremeNumbers) {
  const Tensor x = ones({2, 3});
  EXPECT_TRUE(same_bits(tril(x, INT64_MAX), x));
  EXPECT_TRUE(same_bits(tril(x, INT64_MIN), zeros_like(x)));
  EXPECT_TRUE(same_bits(triu(x, INT64_MIN), x));
  EXPECT_EQ(diagonal(x, INT64_MIN).numel() + diagonal(x, INT64_MAX).numel(), 0);
  EXPECT_THAT(doubles(roll(arange(3), INT64_MIN)), ElementsAre(2, 0, 1));
  EXPECT_THAT(error_of([&] { tile(x, INT64_MAX); }), HasSubstr("overflow"));
  EXPECT_THAT(error_of([&] { pad(x, {INT64_MAX, 1}); }), HasSubstr("overflow"));
}

TEST(Rearrangements, RefuseBadArguments) {
  const Tensor x = ones({2, 3});
  EXPECT_THAT(error_of([&] { roll(x, {1, 2}, 0); }), HasSubstr("the numbers of shifts and dims"));
  EXPECT_THAT(error_of([&] { tile(x, -1); }), HasSubstr("must not be negative"));
  EXPECT_THAT(error_of([&] { diagonal(x, 0, 1, -1); }), HasSubstr("two different dims"));
  EXPECT_THAT(error_of([&] { tril(x(0)); }), HasSubstr("at least two dimensions"));
  EXPECT_THAT(error_of([&] { pad(x, {1, 1, 1}); }), HasSubstr("two amounts"));
  EXPECT_THAT(error_of([&] { pad(x, {-2, -2}); }), HasSubstr("leave too little"));
  EXPECT_THAT(error_of([&] { pad(x, {3, 0}, {PadMode::reflect}); }), HasSubstr("less than the size"));
  EXPECT_THAT(error_of([&] { pad(x, {0, 4}, {PadMode::circular}); }), HasSubstr("at most once"));
  EXPECT_THAT(error_of([&] { pad(x, {1, 1}, {PadMode::replicate, 2}); }), HasSubstr("only the constant mode"));
}

TEST(Rearrangements, AmountsShiftsAndDiagonalsAreOperands) {
  const Cell cell;
  const Tensor x = parameter(reshape(arange(9.0), {3, 3}));
  for (const int k : {1, 0, -1, 2}) {
    const auto gradient = [&](Tape tape) {
      const Tensor y = tril(roll(pad(pad(x, {k, -k}), {-k, k}, {PadMode::replicate}), k, 0), k);
      return tape.gradient(sum(y * y), x)[0];
    };
    EXPECT_TRUE(same_bits(gradient(Tape(cell)), gradient(Tape())));
  }
  EXPECT_EQ(cell.stats().reused, 3) << cell.explain();
}

TEST(Interpolate, NearestTakesAnyDtypeAndRefusalsSayWhy) {
  const Tensor x = tensor({{{1, 2, 3}}}, {uint8});
  EXPECT_TRUE(same_bits(interpolate(x, {.scale_factor = 1.5}), tensor({{{1, 1, 2, 3}}}, {uint8})));
  EXPECT_THAT(doubles(interpolate(x, {.scale_factor = 2.1})), ElementsAre(1, 1, 2, 2, 3, 3));
  EXPECT_THAT(error_of([&] { interpolate(x, {}); }), HasSubstr("either a size or a scale factor"));
  EXPECT_THAT(error_of([&] { interpolate(x, {.size = {2, 2}}); }), HasSubstr("but has 2"));
  EXPECT_THAT(error_of([&] { interpolate(x, {.scale_factor = NAN}); }), HasSubstr("must be positive"));
  EXPECT_THAT(error_of([&] { interpolate(x, {.size = 2, .mode = Interpolation::bilinear}); }), HasSubstr("needs 4"));
  EXPECT_THAT(error_of([&] { interpolate(x, {.size = 2, .align_corners = true}); }), HasSubstr("bilinear"));
}

TEST(Einsum, RefusesBadEquations) {
  const Tensor x = ones({2, 3});
  const auto refusal = [&](std::string_view equation) { return error_of([&] { einsum(equation, {x, x}); }); };
  EXPECT_THAT(refusal("ij"), HasSubstr("has 1 operands, but 2 are given"));
  EXPECT_THAT(refusal("ij,j"), HasSubstr("do not fit"));
  EXPECT_THAT(refusal("ij,...ijk"), HasSubstr("do not fit"));
  EXPECT_THAT(refusal("ij,i1"), HasSubstr("subscripts are letters"));
  EXPECT_THAT(refusal("ij,......"), HasSubstr("at most one"));
  EXPECT_THAT(refusal("ij,ij->k"), HasSubstr("appears in no operand"));
  EXPECT_THAT(refusal("ij,ij->ii"), HasSubstr("appears twice"));
  EXPECT_THAT(refusal("ii,jk"), HasSubstr("the sizes of a repeated subscript"));
  EXPECT_THAT(refusal("ij,jk"), ::testing::StartsWith("einsum(ij,jk, "));
}

TEST(Sequences, HavePyTorchsDtypesAndEnds) {
  EXPECT_TRUE(same_bits(arange(3), tensor({0, 1, 2})));
  EXPECT_TRUE(same_bits(arange(5, 0, -2, {int32}), tensor({5, 3, 1}, {int32})));
  EXPECT_TRUE(same_bits(arange(1, 2.1, 0.5), tensor({1.0, 1.5, 2.0})));
  EXPECT_TRUE(same_bits(arange(INT64_MAX - 1, INT64_MAX), tensor({INT64_MAX - 1}, {int64})));
  EXPECT_EQ(arange(0).shape(), Ints(0));
  EXPECT_TRUE(same_bits(linspace(0, 1, 5), tensor({0.0, 0.25, 0.5, 0.75, 1.0})));
  EXPECT_EQ(linspace(0.1, 0.7, 50, {float64})(-1).item<double>(), 0.7);
  EXPECT_THAT(doubles(linspace(2, 9, 1)), ElementsAre(2));
  EXPECT_TRUE(same_bits(eye(2), tensor({{1.0, 0.0}, {0.0, 1.0}})));
  for (const double step : {0.0, -1.0}) EXPECT_THAT(error_of([&] { arange(0, 3, step); }), HasSubstr("the step must"));
  EXPECT_THAT(error_of([] { arange(0, 3, 0); }), HasSubstr("the step must"));
  EXPECT_THAT(error_of([] { arange(INFINITY); }), HasSubstr("finite"));
  EXPECT_THAT(error_of([] { arange(1e30); }), HasSubstr("overflow"));
  EXPECT_THAT(error_of([] { linspace(0, 1, -1); }), HasSubstr("must not be negative"));
  EXPECT_THAT(error_of([] { eye(-1); }), HasSubstr("must not be negative"));
}

}  // namespace
}  // namespace topcell::testing
