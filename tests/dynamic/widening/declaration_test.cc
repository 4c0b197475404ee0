#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using enum Outcome;
using ::testing::EndsWith;

TEST(Declaration, DeclaredSizesNeverRebuild) {
  CheckedCell cell;
  cell.set_inputs({Spec(float64, {unknown, 4})});
  EXPECT_EQ(cell.abstract(0), (Abstract{float64, {unknown, 4}}));
  EXPECT_EQ(cell.batch(1), recorded);
  for (const int rows : {0, 4, 3, 100}) EXPECT_EQ(cell.batch(rows), reused);
}

TEST(Declaration, ADeclaredRankNeverRebuilds) {
  CheckedCell cell;
  cell.set_inputs({Spec(float64, unknown_rank)});
  EXPECT_EQ(cell.batch(2), recorded);
  EXPECT_EQ(cell.dense(cell.draw.reals({2, 3, 4})), recorded);
  EXPECT_EQ(cell.dense(cell.draw.reals({1, 5, 4})), reused);
  EXPECT_EQ(cell.batch(7), reused);
}

TEST(Declaration, WhatIsNotDeclaredIsGeneral) {
  CheckedCell cell;
  const Symbol rows("rows", {.min = 2, .max = 20, .divisor = 3, .remainder = 2});
  cell.set_inputs({Spec(float64, {rows, unknown}), Spec(float64, {rows, 1})});
  const auto step = [&](int64_t count, int64_t width, const Ints& mask_shape) {
    const Tensor x = cell.draw.reals({count, width});
    const Tensor y = cell.draw.reals({count, 1});
    const Tensor mask = cell.draw.reals(mask_shape);
    return cell.step({x, y}, {x, y, mask}, [&] { return sum(square(x - y) * mask); });
  };
  EXPECT_EQ(step(5, 3, {5, 3}), recorded);
  EXPECT_EQ(step(2, 1, {1, 6}), reused);
  EXPECT_EQ(step(20, 0, {20, 1}), reused);
}

TEST(Declaration, AnArgumentThatBreaksItIsNamed) {
  Cell cell("train");
  const Symbol batch("batch", {.min = 8, .max = 64, .divisor = 8});
  cell.set_inputs({Spec(float32, {batch, 784}), Spec(int64, {batch})});
  const auto error = [&](const Ints& shape, int64_t labels, DType dtype = int64) {
    return error_of([&] { const Tape tape(cell, {zeros(shape), zeros(labels, {dtype})}); });
  };
  EXPECT_EQ(error({16, 784}, 16), "no error");
  EXPECT_EQ(error({12, 784}, 12),
            "Tape: argument 0 of 'train', float32[12, 784], breaks its declaration float32[batch, 784]: batch must be "
            "a multiple of 8, but is 12");
  EXPECT_THAT(error({0, 784}, 0), EndsWith(": batch must be at least 8, but is 0"));
  EXPECT_THAT(error({72, 784}, 72), EndsWith(": batch must be at most 64, but is 72"));
  EXPECT_THAT(error({8, 10}, 8), EndsWith(": dim 1 must be 784"));
  EXPECT_THAT(error({8}, 8), EndsWith(": its rank must be 2"));
  EXPECT_THAT(error({8, 784}, 8, int32),
              EndsWith("int32[8], breaks its declaration int64[batch]: its dtype must be int64"));
  EXPECT_THAT(error({8, 784}, 16), EndsWith(": batch is 8 in argument 0, but 16 here"));
  EXPECT_EQ(error_of([&] { const Tape tape(cell); }), "Tape: 'train' declares 2 inputs, but was given 0");
  cell.set_inputs({Spec(float32, {Symbol("odd", {.divisor = 2, .remainder = 1})}), Spec(int64, unknown_rank)});
  EXPECT_THAT(error({4}, 1), EndsWith(": odd must be 1 more than a multiple of 2, but is 4"));
  EXPECT_EQ(cell.stats().steps, 0);
}

TEST(Declaration, UnnamedSymbolsAreEqualOnlyToThemselves) {
  Cell cell;
  const Symbol side;
  cell.set_inputs({Spec(float32, {side, side, Symbol()})});
  EXPECT_EQ(error_of([&] { const Tape tape(cell, zeros({2, 2, 3})); }), "no error");
  EXPECT_THAT(error_of([&] { const Tape tape(cell, zeros({2, 3, 3})); }), EndsWith("is 2 in argument 0, but 3 here"));
}

TEST(Declaration, SymbolsAndSpecsThatNothingMeetsAreRefused) {
  EXPECT_EQ(error_of([] { Symbol("n", {.min = 3, .max = 2}); }),
            "Symbol(n): needs 0 <= min <= max, but they are 3 and 2");
  EXPECT_THAT(error_of([] { Symbol("n", {.divisor = 0}); }), EndsWith("remainder < divisor, but they are 0 and 0"));
  EXPECT_THAT(error_of([] { Symbol("n", {.min = 5, .max = 7, .divisor = 4}); }),
              EndsWith("no size from 5 to 7 is 0 more than a multiple of 4"));
  EXPECT_THAT(error_of([] { Spec(float32, {2, unknown_rank}); }), EndsWith("or unknown_rank alone"));
}

class Outward : public ::testing::Test {
 protected:
  Outward() { model_.set_inputs({Spec(float64, {Symbol("rows", {.min = 2}), 4})}); }

  Outcome step(int64_t rows) {
    const Tensor x = train_.draw.reals({rows, 4});
    const auto layer = [&](const Tensor& input, double scale) { return matmul(input, train_.weight) * scale; };
    return train_.step(x, train_.weight, [&] { return sum(model_(layer, tanh(x), 0.5)); });
  }

  CheckedCell train_;
  Cell model_{"model"};
};

TEST_F(Outward, DeclaringTheModelWidensTheStepAroundIt) {
  EXPECT_EQ(step(2), recorded);
  EXPECT_EQ(train_.abstract(0), (Abstract{float64, {unknown, 4}}));
  EXPECT_EQ(step(9), reused);
  EXPECT_EQ(model_.stats().steps, 0);
  EXPECT_THAT(error_of([&] { step(1); }), ::testing::HasSubstr("argument 0 of 'model', float64[1, 4], breaks"));
  EXPECT_EQ(step(3), reused);
}

TEST_F(Outward, AGraphIsNotUsedBeyondTheDeclarationThatItAssumed) {
  EXPECT_EQ(step(2), recorded);
  model_.set_inputs({Spec(float64, {unknown, 4})});
  EXPECT_EQ(step(1), rebuilt);
  model_.set_inputs({Spec(float64, {7, 4})});
  EXPECT_EQ(step(7), reused);
}

TEST(Declaration, ACellCallsAFunctionOutsideAnyTape) {
  EXPECT_EQ(Cell()([](int a, const Tensor& b) { return a + b.item<int>(); }, 1, scalar(2)), 3);
}

}  // namespace
}  // namespace topcell::testing
