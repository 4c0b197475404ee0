#include <topcell/memory.h>

#include <cmath>
#include <thread>

#include "runtime/tensor/pool.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;
using Numbers = std::vector<double>;

template <class T>
concept AssignsThroughCall = requires(T x) { x(0) = x; };
template <class List>
concept AssignsThroughIndex = requires(List list) { list[0] = Tensor(); };
template <class T>
concept TakesANumberAsBound = requires(T x) { max(x, 0.0); };
template <class T>
concept TakesAsShape = requires(T size) { zeros({size, 3}); };

static_assert(!std::is_constructible_v<bool, Tensor>);
static_assert(!AssignsThroughCall<Tensor> && !std::is_assignable_v<Tensor, Tensor>);
static_assert(!AssignsThroughIndex<Tensors> && !AssignsThroughIndex<Gradients> &&
              AssignsThroughIndex<std::vector<Tensor>>);
static_assert(!TakesANumberAsBound<Tensor>);
static_assert(TakesAsShape<size_t> && !TakesAsShape<double> && !TakesAsShape<bool>);

TEST(Tensor, ACopyOrAViewSharesStorageAndACloneDoesNot) {
  const Tensor x = zeros({2, 2});
  const Tensors copies{x, clone(x), x(1)};
  x.copy_from(1);
  EXPECT_TRUE(copies[0].id() == x.id() && copies[1].id() != x.id() && copies[2].id() != x.id());
  EXPECT_EQ(doubles(copies[1]), Numbers(4, 0));
  EXPECT_EQ(doubles(copies[2]), Numbers(2, 1));
}

TEST(Tensor, CompoundAssignmentRebinds) {
  const Tensor original = ones({2});
  Tensor x = original;
  x += 1;
  EXPECT_EQ(doubles(x), Numbers(2, 2));
  EXPECT_EQ(doubles(original), Numbers(2, 1));
}

TEST(Tensor, ARangeKeepsItsTypeAndOnlyItemConverts) {
  EXPECT_EQ(tensor(std::vector<uint8_t>{1}).dtype(), uint8);
  EXPECT_EQ(tensor(std::vector<int32_t>{1}).dtype(), int32);
  EXPECT_EQ(tensor(Numbers{1}).dtype(), float64);
  EXPECT_EQ(text_of(tensor(std::vector<bool>{true}).dtype()), "bool");
  EXPECT_EQ(scalar(2.5).item<int>(), 2);
  EXPECT_THAT(error_of([] { scalar(2.5).data<double>(); }), HasSubstr("float32"));
  EXPECT_THAT(error_of([] { ones({2}).item<float>(); }), HasSubstr("float32[2]"));
}

TEST(Tensor, RanksEndAtEightAndSizesAtSixtyFourBits) {
  EXPECT_THAT(error_of([] { unsqueeze(ones(std::vector(8, 1)), 0); }), HasSubstr("at most 8 dimensions"));
  EXPECT_EQ(expand(scalar(1), {int64_t{1} << 40, 2}).numel(), int64_t{1} << 41);
  EXPECT_THAT(error_of([] { zeros({int64_t{1} << 40, int64_t{1} << 40}); }), HasSubstr("overflow"));
}

TEST(Tensor, AWriteThatWouldBeLostOrAmbiguousIsRefused) {
  const Tensor x = zeros({3});
  EXPECT_THAT(error_of([&] { x(tensor({0, 1})).copy_from(1); }), HasSubstr("use index_put"));
  EXPECT_THAT(error_of([&] { expand(x, {2, 3}).copy_from(1); }), HasSubstr("its elements share memory"));
  index_put(x, {tensor({0, 2})}, 7);
  x.write<float>()[1] = 8;
  EXPECT_EQ(doubles(x), (Numbers{7, 8, 7}));
}

TEST(Calls, BracesMeanWhatPyTorchsListsDo) {
  const Tensor x = ones({6, 3});
  EXPECT_EQ(split(x, 3).size(), 2);
  EXPECT_EQ(split(x, {3}, 1).size(), 1);
  EXPECT_THAT(error_of([&] { split(x, {3}); }), HasSubstr("must match, but are 3 and 6"));
  EXPECT_EQ(sum(x, {}).item<float>(), 18);
  EXPECT_EQ(mean(x, {0, 1}).shape(), Ints());
  EXPECT_EQ(zeros({Numbers(2).size(), 3}).shape(), (Ints{2, 3}));
  EXPECT_EQ(join(x, Tensors{x, x}, std::vector{x}).size(), 4);
}

TEST(Calls, OpsChainAsMethods) {
  const Tensor x = arange(6).to(float32).reshape({2, 3}).transpose(0, 1).unsqueeze(0).permute({1, 0, 2}).squeeze();
  EXPECT_EQ(doubles(x.flatten().detach()), (Numbers{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(x.sum(1).mean().item<float>(), 5);
}

TEST(Calls, AnErrorNamesWhatTheUserCalled) {
  EXPECT_EQ(error_of([] { linear(ones({2, 3}), ones({4, 5})); }),
            "linear(float32[2, 3], float32[4, 5]): inner sizes must match, but are 3 and 5");
}

TEST(Calls, AnOperatorKnowsItsLineWhichIsNoPartOfTheNodeCheck) {
  CheckedCell cell;
  cell.step({}, cell.bias, [&] { return cell.bias * 2; });
  EXPECT_EQ(cell.step({}, cell.bias, [&] { return cell.bias * 3; }), Outcome::reused);
  cell.step({}, cell.bias, [&] { return cell.bias / 3; });
  EXPECT_EQ(cell.last_miss().line, __LINE__ - 1);
}

TEST(Print, LaysOutAsNumPyDoes) {
  EXPECT_EQ(text_of(tensor({{1.0, -2.5}, {30.0, 4.0}})), "[[ 1.0 -2.5]\n [30.0  4.0]]");
  EXPECT_EQ(text_of(arange(4).reshape({2, 1, 2}).transpose(0, 2)), "[[[0 2]]\n\n [[1 3]]]");
  EXPECT_EQ(text_of(arange(2000)), "[   0    1    2 ... 1997 1998 1999]");
  EXPECT_EQ(text_of(tensor({true, false})), "[ true false]");
  EXPECT_EQ(text_of(tensor({1.0, -HUGE_VAL, double{NAN}})), "[  1. -inf  nan]");
  EXPECT_EQ(text_of(tensor({1e-6, 1.0})), "[1.0000e-06 1.0000e+00]");
  EXPECT_EQ(text_of(scalar(0.25)), "0.25");
  EXPECT_EQ(text_of(zeros({0, 3})), "[]");
  EXPECT_EQ(text_of(Tensor()), "undefined");
  EXPECT_THAT(text_of(arange(30)), HasSubstr("22 23\n 24 25"));
}

TEST(Pool, EachSizeHasTheSmallestClassThatHoldsIt) {
  for (size_t bytes = 65; bytes < size_t{1} << 40; bytes += 1 + bytes / 64) {
    const int size_class = pool::class_of(bytes);
    ASSERT_TRUE(pool::class_bytes(size_class - 1) < bytes && bytes <= pool::class_bytes(size_class)) << bytes;
  }
}

TEST(Pool, FreedBlocksAreUsedAgainUntilReleased) {
  release_pool();
  const int64_t before = pool_bytes();
  for (const int64_t size : {100, 1 << 20}) {
    const void* first = zeros({size}).data<float>();
    EXPECT_EQ(zeros({size}).data<float>(), first);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(first) % 64, 0);
  }
  EXPECT_GT(pool_bytes(), before + (4 << 20));
  release_pool();
  EXPECT_EQ(pool_bytes(), before);
}

TEST(Pool, GrowingSizesLeaveNoTrail) {
  release_pool();
  const int64_t before = pool_bytes();
  for (int64_t size = 1 << 17; size <= 1 << 22; size += size / 16) zeros({size}, {uint8});
  EXPECT_LT(pool_bytes() - before, 6 << 20);
}

TEST(Pool, AThreadGivesBackItsBlocksAndItsTensorsOutliveIt) {
  release_pool();
  const int64_t before = pool_bytes();
  Tensor kept;
  std::thread([&] { kept = ones({5}) + 1; }).join();
  EXPECT_EQ(doubles(std::exchange(kept, {})), Numbers(5, 2));
  release_pool();
  EXPECT_EQ(pool_bytes(), before);
}

}  // namespace
}  // namespace topcell::testing
