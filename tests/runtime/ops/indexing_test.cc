#include <gmock/gmock.h>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Tensor counting(const Ints& shape) { return reshape(arange(zeros(shape).numel(), {float32}), shape); }

TEST(Indexing, SlicesAreAsPythons) {
  const Tensor x = arange(5);
  EXPECT_THAT(doubles(x(Slice(-2))), ElementsAre(3, 4));
  EXPECT_THAT(doubles(x(Slice({}, -3))), ElementsAre(0, 1));
  EXPECT_THAT(doubles(x(Slice(-99, 99, 3))), ElementsAre(0, 3));
  EXPECT_THAT(doubles(x(Slice(3, {}, -2))), ElementsAre(3, 1));
  EXPECT_THAT(doubles(x(Slice(99, 0, -2))), ElementsAre(4, 2));
  EXPECT_THAT(doubles(x(Slice(INT64_MAX, INT64_MIN, INT64_MIN))), ElementsAre(4));
  EXPECT_THAT(doubles(x(Slice(INT64_MIN, INT64_MAX, INT64_MAX))), ElementsAre(0));
  EXPECT_THAT(doubles(x(Slice(size_of(x) - 1))), ElementsAre(4));
  EXPECT_THAT(doubles(x(Slice(-99, {}, -1))), IsEmpty());
  EXPECT_THAT(doubles(x(Slice(3, 1))), IsEmpty());
}

TEST(Indexing, DimensionsArePlacedAsNumPys) {
  const Tensor x = zeros({2, 3, 4, 5});
  const Tensor i = zeros({7}, {int32});
  const Tensor all = ones({3, 4}, {boolean});
  EXPECT_EQ(x(new_axis, 0, ellipsis, new_axis, 1).shape(), Ints({1, 3, 4, 1}));
  EXPECT_EQ(x(Slice(), i, i).shape(), Ints({2, 7, 5}));
  EXPECT_EQ(x(Slice(), i, 0).shape(), Ints({2, 7, 5}));
  EXPECT_EQ(x(Slice(), i, Slice(), i).shape(), Ints({7, 2, 4}));
  EXPECT_EQ(x(0, Slice(), i).shape(), Ints({7, 3, 5}));
  EXPECT_EQ(x(Slice(), i, new_axis, i).shape(), Ints({7, 2, 1, 5}));
  EXPECT_EQ(x(Slice(), i, ellipsis, i, Slice()).shape(), Ints({7, 2, 5}));
  EXPECT_EQ(x(ellipsis, all, Slice(2)).shape(), Ints({2, 12, 3}));
  EXPECT_EQ(x(unsqueeze(i, 1), all).shape(), Ints({7, 12, 5}));
  EXPECT_EQ(x(Slice(), scalar(false)).shape(), Ints({2, 0, 3, 4, 5}));
  EXPECT_EQ(x(scalar(1)).shape(), Ints({3, 4, 5}));
  EXPECT_EQ(scalar(1)(ellipsis).shape(), Ints());
}

TEST(Indexing, AViewTakesWritesAndACopyRefusesThem) {
  const Tensor x = counting({2, 3});
  x(1, Slice({}, {}, 2)).copy_from(-1);
  EXPECT_THAT(doubles(x), ElementsAre(0, 1, 2, -1, 4, -1));
  for (const Tensor& copy : {x(tensor({0})), x(x > 0), x(Slice({}, {}, -1)), x(tensor({0}))(0)}) {
    EXPECT_THAT(error_of([&] { copy.copy_from(0); }), HasSubstr("the write would be lost"));
    EXPECT_THAT(error_of([&] { index_put(copy, {0}, 0); }), HasSubstr("the write would be lost"));
  }
}

TEST(Indexing, TheGradientOfAReversedUpdateMayBeWritten) {
  const Tensor values = parameter(ones({3}));
  Tape tape;
  const Tensor y = index_update(zeros({3}), {Slice({}, {}, -1)}, values);
  const Tensor gradient = tape.gradient(y, values, {.seeds = counting(3)})[0];
  index_put(gradient, {0}, 5);
  EXPECT_THAT(doubles(gradient), ElementsAre(5, 1, 0));
}

TEST(Indexing, AWriteEqualsTheUpdatedCopy) {
  const Tensor i = tensor({1, -1, 0});
  const std::vector<std::vector<Index>> subscripts = {{},
                                                      {1, Slice({}, {}, -1)},
                                                      {i},
                                                      {Slice(1), i},
                                                      {i, Slice({}, {}, -2), i},
                                                      {ellipsis, counting({3, 4}) > 6},
                                                      {0, new_axis, Slice(), i}};
  for (const auto& subscript : subscripts) {
    for (const bool accumulate : {false, true}) {
      const Tensor x = counting({2, 3, 4});
      const Tensor values = counting(index(x, subscript).shape()) + 100;
      const Tensor expected = index_update(x, subscript, values, {accumulate});
      EXPECT_TRUE(same_bits(x, counting({2, 3, 4})));
      index_put(x, subscript, values, {accumulate});
      EXPECT_TRUE(same_bits(x, expected));
      EXPECT_FALSE(same_bits(x, counting({2, 3, 4})));
    }
  }
}

TEST(Indexing, AWriteReadsItsOperandsFirst) {
  const Tensor x = arange(4);
  index_put(x, {Slice({}, {}, -1)}, x);
  EXPECT_THAT(doubles(x), ElementsAre(3, 2, 1, 0));
  index_put(x, {x}, unsqueeze(x, 0));
  EXPECT_THAT(doubles(x), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(error_of([&] { index_put(x, {tensor({0, 4})}, 9); }), HasSubstr("index 4 is out of range for size 4"));
  EXPECT_THAT(doubles(x), ElementsAre(0, 1, 2, 3));
}

TEST(Indexing, AWriteConvertsValuesThatShareItsMemory) {
  alignas(int32_t) uint8_t bytes[8] = {3, 0, 0, 0, 5, 0, 0, 0};
  const Tensor x = wrap(static_cast<void*>(bytes), int32, 2);
  index_put(x, {tensor({0, 1})}, wrap(bytes + 4, {}), {.accumulate = true});
  EXPECT_THAT(doubles(x), ElementsAre(8, 10));
}

TEST(Indexing, NoGradientMissesAWrite) {
  const Tensor w = parameter(ones({2}));
  const Tensor x = ones({2});
  Tape tape;
  const Tensor y = w * x;
  EXPECT_THAT(error_of([&] { index_put(x, {Slice()}, y); }), HasSubstr("no gradient flows through a write"));
  EXPECT_THAT(error_of([&] { index_put(y, {0}, 1); }), HasSubstr("computed on an open tape"));
  index_put(x, {tensor({0})}, 2);
  EXPECT_THAT(error_of([&] { tape.gradient(sum(y), w); }), HasSubstr("was written after"));
}

TEST(Indexing, AWriteRefusesATrackedSubstitute) {
  const Tensor plain = ones({2});
  const Tape tape;
  const Substitution substitution(plain, parameter(ones({2})));
  EXPECT_THAT(error_of([&] { index_put(zeros({2}), {Slice()}, plain); }), HasSubstr("no gradient flows"));
}

TEST(Indexing, ARefusedWriteSpoilsNoTape) {
  const Tensor w = parameter(ones({2}));
  const Tensor x = full({2}, 3.0);
  Tape tape;
  const Tensor y = sum(w * x);
  EXPECT_THAT(error_of([&] { index_put(x, {2}, 0); }), HasSubstr("out of range"));
  EXPECT_THAT(error_of([&] { index_put(x, {tensor({2})}, 0); }), HasSubstr("out of range"));
  EXPECT_THAT(doubles(tape.gradient(y, w)[0]), ElementsAre(3, 3));
}

TEST(Indexing, IntegersBoundsAndStepsAreOperands) {
  const Cell cell;
  const Tensor x = parameter(zeros({3, 4}));
  for (const int step : {1, 2, -1, -3}) {
    Tape tape(cell);
    const Slice pair(step < 0 ? 3 : 0, step == 2 || step == -3 ? Bound() : step < 0 ? 1 : 2, step);
    const Tensor gradient = tape.gradient(sum(x(step, pair)), x)[0];
    EXPECT_TRUE(same_bits(gradient, index_update(zeros({3, 4}), {step, pair}, 1)));
  }
  EXPECT_EQ(cell.stats().reused, 3) << cell.explain();
}

TEST(Indexing, RefusesBadSubscripts) {
  const Tensor x = zeros({2, 3});
  EXPECT_EQ(error_of([&] { x(0, -4); }), "index(float32[2, 3]): index -4 is out of range for size 3");
  EXPECT_THAT(error_of([&] { x(tensor({0}), tensor({3})); }), HasSubstr("index 3 is out of range for size 3"));
  EXPECT_THAT(error_of([&] { x(0, 0, 0); }), HasSubstr("3 dimensions are indexed, but there are 2"));
  EXPECT_THAT(error_of([&] { x(ellipsis, ellipsis); }), HasSubstr("at most one ellipsis"));
  EXPECT_THAT(error_of([&] { x(Slice(0, 1, 0)); }), HasSubstr("step must not be 0"));
  EXPECT_THAT(error_of([&] { x(ones({3, 2}, {boolean})); }), HasSubstr("[3, 2] and [2, 3]"));
  EXPECT_THAT(error_of([&] { x(ones({2})); }), HasSubstr("must be int64 or int32"));
  EXPECT_THAT(error_of([&] { x(Tensor()); }), HasSubstr("undefined"));
  EXPECT_THAT(error_of([&] { index(x, std::vector<Index>(40, new_axis)); }), HasSubstr("at most 8 dimensions"));
  EXPECT_THAT(error_of([&] { index_put(x, {0}, ones({2})); }), HasSubstr("must broadcast to [3]"));
}

TEST(Gathers, AnIndexOutOfRangeIsAnErrorEvenWithNothingToCopy) {
  for (const int64_t bad : {int64_t{-1}, int64_t{3}, INT64_MIN}) {
    const Tensor i = tensor({0, bad});
    for (const auto& call : std::initializer_list<std::function<void()>>{
             [&] { gather(zeros({3}), 0, i); }, [&] { scatter_add(zeros({3}), 0, i, zeros({2})); },
             [&] { index_select(zeros({3, 0}), 0, i); }, [&] { index_add(zeros({3, 0}), 0, i, zeros({2, 0})); },
             [&] { embedding(i, zeros({3, 2})); }, [&] { one_hot(i, 3); }}) {
      EXPECT_THAT(error_of(call), HasSubstr("is out of range for size 3"));
    }
  }
  EXPECT_THAT(error_of([] { gather(zeros({99}), 0, arange(99, 0, -1)); }), HasSubstr("index 99 is out of range"));
  EXPECT_THAT(error_of([] { gather(zeros({0}), 0, tensor({0})); }), HasSubstr("index 0 is out of range"));
  EXPECT_THAT(error_of([] { embedding(tensor({0}), zeros({3, 2}), 3); }), HasSubstr("out of range"));
  EXPECT_THAT(error_of([] { gather(zeros({3, 1}), 0, zeros({1, 2}, {int64})); }), HasSubstr("must not be larger"));
}

TEST(Gathers, LargeOnesMatchProductsWithOneHotRows) {
  Draw draw;
  const Tensor table = to(draw.integers({50, 300}, 100), float32);
  const Tensor source = to(draw.integers({2000, 300}, 100), float32);
  const Tensor rows = draw.integers({2000}, 50);
  const Tensor spread = expand(unsqueeze(rows, 1), {-1, 300});
  const Tensor hot = to(one_hot(rows), float32);
  const Tensor picked = matmul(hot, table);
  const Tensor added = table + matmul(transpose(hot), source);
  EXPECT_TRUE(same_bits(index_select(table, 0, rows), picked));
  EXPECT_TRUE(same_bits(index_select(transpose(table), 1, rows), transpose(picked)));
  EXPECT_TRUE(same_bits(gather(table, 0, spread), picked));
  EXPECT_TRUE(same_bits(index_add(table, 0, rows, source), added));
  EXPECT_TRUE(same_bits(index_add(transpose(table), 1, rows, transpose(source)), transpose(added)));
  EXPECT_TRUE(same_bits(scatter_add(table, 0, spread, source), added));
  EXPECT_TRUE(same_bits(scatter_add(transpose(table), 1, transpose(spread), transpose(source)), transpose(added)));
  EXPECT_TRUE(same_bits(index_select(transpose(source), 1, tensor({7, 2})), stack({source(7), source(2)}, 1)));
}

TEST(Gathers, ThePaddingRowGetsNoGradient) {
  const Tensor weight = parameter(ones({3, 1}));
  Tape tape;
  EXPECT_THAT(doubles(tape.gradient(sum(embedding(tensor({0, 1, 1, 0, 2}), weight, -2)), weight)[0]),
              ElementsAre(2, 0, 1));
}

TEST(Gathers, NonzeroCountsNaNAndTakesAnyRank) {
  EXPECT_TRUE(same_bits(nonzero(tensor({{-0.0, NAN}, {1e-30, 0.0}})), tensor({{0, 1}, {1, 0}})));
  EXPECT_EQ(nonzero(scalar(2)).shape(), Ints({1, 0}));
  EXPECT_EQ(nonzero(zeros({2, 0})).shape(), Ints({0, 2}));
}

TEST(Gathers, EveryDtypeIsMovedAndAdded) {
  const Tensor x = to(counting({2, 9}) > 4, float32);
  const Tensor i = tensor({1, 1});
  const auto moves = [&](const Tensor& y) {
    const Tensor moved = tile(roll(flip(pad(triu(y(i)), {1, 1}, {PadMode::reflect}), 1), 3), {2, 1});
    return gather(pad(moved, {0, 0, 1, 0}, {.value = 1}), 0, ones({1, 11}, {int32}));
  };
  for (const DType dtype : {boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float64}) {
    const Tensor y = to(x, dtype);
    EXPECT_TRUE(same_bits(moves(y), to(moves(x), dtype))) << dtype;
    EXPECT_TRUE(same_bits(index_add(y, 0, i, y), to(index_add(x, 0, i, x), dtype))) << dtype;
    EXPECT_TRUE(same_bits(scatter_add(y(1), 0, i, y(1)), to(scatter_add(x(1), 0, i, x(1)), dtype))) << dtype;
  }
}

}  // namespace
}  // namespace topcell::testing
