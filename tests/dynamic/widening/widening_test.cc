#include <topcell/switches.h>

#include <cstdlib>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using enum Outcome;

Outcome product(CheckedCell& cell, const Ints& left, const Ints& right) {
  const Tensor a = cell.draw.reals(left);
  const Tensor b = cell.draw.reals(right);
  return cell.step({a, b}, {a, b}, [&] { return sum(tanh(a * b)); });
}

TEST(Widening, ANewBatchSizeRebuildsOnce) {
  CheckedCell cell;
  EXPECT_EQ(cell.batch(32), recorded);
  EXPECT_EQ(cell.batch(32), reused);
  EXPECT_EQ(cell.abstract(0), (Abstract{float64, {32, 4}}));
  EXPECT_EQ(cell.batch(17), rebuilt);
  EXPECT_EQ(cell.abstract(0), (Abstract{float64, {unknown, 4}}));
  for (const int rows : {64, 32, 1, 0, 3, 4}) EXPECT_EQ(cell.batch(rows), reused) << rows;
  EXPECT_EQ(text_of(cell.stats()), "train: 9 steps, 1 recorded, 1 rebuilt, 7 reused, 0 interpreted\n");
  EXPECT_EQ(cell.stats().top_cells, 1);
  EXPECT_GT(cell.stats().bytes, 0);
  EXPECT_GT(cell.stats().build_seconds, 0);
}

TEST(Widening, AThousandBatchSizesCostTwoBuilds) {
  CheckedCell cell;
  const Tensor data = cell.draw.reals({1000, 4});
  for (int i = 0; i < 1000; ++i) cell.dense(narrow(data, 0, 0, i * 7 % 1000));
  EXPECT_EQ(cell.stats().reused, 998);
}

TEST(Widening, SizesZeroAndOneCostNoMoreBuilds) {
  for (const Ints& order : {Ints{0, 1, 2, 3}, Ints{1, 0, 3, 4}, Ints{1, 3, 0, 1}, Ints{3, 1, 4, 0}, Ints{4, 0, 1, 3}}) {
    CheckedCell cell;
    for (const int64_t rows : order) cell.batch(rows);
    EXPECT_EQ(cell.stats().reused, 2) << order;
  }
}

TEST(Widening, AnUnknownTopCellGuardsTheSizesThatStayed) {
  CheckedCell cell;
  EXPECT_EQ(product(cell, {2, 3}, {1, 3}), recorded);
  EXPECT_EQ(product(cell, {5, 3}, {1, 3}), rebuilt);
  EXPECT_EQ(product(cell, {1, 3}, {1, 3}), reused);
  EXPECT_EQ(product(cell, {5, 3}, {5, 3}), rebuilt);
  EXPECT_EQ(cell.abstract(1), (Abstract{float64, {unknown, unknown}}));
}

TEST(Widening, AnUnknownTopCellGuardsTheEqualitiesSeenAndAGeneralOneServesAll) {
  CheckedCell cell;
  EXPECT_EQ(product(cell, {2, 3}, {2, 3}), recorded);
  EXPECT_EQ(product(cell, {5, 3}, {5, 3}), rebuilt);
  EXPECT_EQ(product(cell, {7, 3}, {7, 3}), reused);
  EXPECT_EQ(product(cell, {7, 3}, {1, 3}), rebuilt);
  const std::vector<Ints> shapes{{0, 6}, {1, 6}, {0, 1}, {1, 1}};
  for (const Ints& left : shapes) {
    for (const Ints& right : shapes) EXPECT_EQ(product(cell, left, right), reused) << left << right;
  }
  EXPECT_EQ(product(cell, {9, 1}, {1, 8}), reused);
}

TEST(Widening, ATapeWithNoArgumentsWidens) {
  CheckedCell cell;
  const auto step = [&](int64_t rows) {
    const Tensor x = cell.draw.reals({rows, 3});
    return cell.step({}, cell.bias, [&] { return mean(x * cell.bias); });
  };
  EXPECT_EQ(step(2), recorded);
  EXPECT_EQ(step(3), rebuilt);
  EXPECT_EQ(step(9), reused);
}

TEST(Widening, SizesThatOperandsOrDataDecideAreSymbols) {
  CheckedCell cell;
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0, 5.0, 6.0});
  const auto step = [&](int64_t start, int64_t length, double least) {
    return cell.step(x, x, [&] { return sum(square(narrow(x, 0, start, length))) + sum(masked_select(x, x > least)); });
  };
  EXPECT_EQ(step(0, 2, 0.5), recorded);
  EXPECT_EQ(step(3, 2, 0.7), reused);
  EXPECT_EQ(doubles(cell.gradients[0]), (std::vector<double>{1, 1, 1, 9, 11, 1}));
  EXPECT_EQ(step(1, 3, 4.5), rebuilt);
  EXPECT_EQ(step(5, 1, 9), reused);
  EXPECT_EQ(doubles(cell.gradients[0]), (std::vector<double>{0, 0, 0, 0, 0, 12}));
}

TEST(Widening, ABoundMayBeOverwrittenBetweenItsUses) {
  CheckedCell cell;
  const Tensor length = scalar(0);
  const auto step = [&](int64_t size, int64_t first, int64_t second) {
    const Tensor x = cell.draw.reals({size});
    return cell.step(x, x, [&] {
      length.copy_from(first);
      const Tensor head = narrow(x, 0, 0, length);
      length.copy_from(second);
      return sum(head * narrow(x, 0, 1, length));
    });
  };
  EXPECT_EQ(step(5, 3, 1), recorded);
  EXPECT_EQ(step(6, 4, 1), rebuilt);
  EXPECT_EQ(step(6, 1, 2), rebuilt);
  EXPECT_EQ(step(7, 3, 3), reused);
}

TEST(Widening, IntegersThatWrapAroundAreData) {
  CheckedCell cell;
  const auto step = [&](int64_t size) {
    const Tensor x = cell.draw.reals({size});
    return cell.step(x, x, [&] {
      Tensor hash = size_of(x);
      for (int i = 0; i < 70; ++i) hash = hash + hash;
      return sum(x * (hash + 2));
    });
  };
  EXPECT_EQ(step(2), recorded);
  EXPECT_EQ(step(3), rebuilt);
  EXPECT_EQ(step(4), reused);
}

TEST(Widening, EachRankHasItsOwnGraphs) {
  CheckedCell cell;
  EXPECT_EQ(cell.dense(cell.draw.reals({2, 4})), recorded);
  EXPECT_EQ(cell.dense(cell.draw.reals({2, 5, 4})), rebuilt);
  EXPECT_EQ(cell.abstract(0), (Abstract{float64, unknown_rank}));
  EXPECT_EQ(cell.dense(cell.draw.reals({1, 7, 4})), reused);
  EXPECT_EQ(cell.dense(cell.draw.reals({4})), recorded);
  EXPECT_EQ(cell.batch(2), reused);
  EXPECT_EQ(cell.batch(3), rebuilt);
  EXPECT_EQ(cell.batch(0), reused);
}

TEST(Widening, ANewBranchStartsAsWideAsItsCell) {
  CheckedCell cell;
  EXPECT_EQ(cell.loop(1, 2), recorded);
  EXPECT_EQ(cell.loop(1, 5), rebuilt);
  EXPECT_EQ(cell.loop(2, 5), recorded);
  EXPECT_EQ(cell.loop(2, 9), reused);
}

TEST(Widening, WithUnknownShapesOffEachShapeHasAStaticTopCell) {
  CheckedCell cell({.unknown_shapes = false});
  for (const int rows : {2, 3, 1}) EXPECT_EQ(cell.batch(rows), recorded);
  EXPECT_EQ(cell.abstract(0), (Abstract{float64, {1, 4}}));
  for (const int rows : {3, 2, 1}) EXPECT_EQ(cell.batch(rows), reused);
  EXPECT_EQ(cell.dense(cell.draw.reals({4})), recorded);
  EXPECT_EQ(cell.stats().top_cells, 4);
}

TEST(Widening, WithUnknownShapesOffAnEvictedShapeIsRecordedAgain) {
  CheckedCell cell({.unknown_shapes = false, .budget = 40'000});
  for (int rows = 1; rows <= 40; ++rows) {
    EXPECT_EQ(cell.batch(rows), recorded);
    EXPECT_EQ(cell.batch(std::max(rows - 1, 1)), reused);
  }
  EXPECT_GT(cell.stats().evictions, 0);
  EXPECT_EQ(cell.batch(1), recorded);
  EXPECT_EQ(cell.batch(1), reused);
}

TEST(Widening, ClearForgetsAll) {
  CheckedCell cell;
  for (const int rows : {2, 3, 4}) cell.batch(rows);
  cell.clear();
  EXPECT_EQ(text_of(cell.stats()), "train: 0 steps, 0 recorded, 0 rebuilt, 0 reused, 0 interpreted\n");
  EXPECT_EQ(cell.stats().bytes, 0);
  EXPECT_EQ(text_of(cell.explain()), "");
  EXPECT_EQ(error_of([&] { cell.abstract(0); }), "'train' knows 0 arguments, and has no argument 0");
  EXPECT_EQ(cell.batch(4), recorded);
  EXPECT_EQ(cell.batch(5), rebuilt);
}

class Switches : public ::testing::Test {
  void TearDown() override {
    set_auto_dynamic(AutoDynamic::off);
    set_cache_enabled(true);
  }
};

TEST_F(Switches, UnknownShapesFromTheFirstStepLeaveParametersAndScalarsAlone) {
  for (const AutoDynamic mode : {AutoDynamic::shape, AutoDynamic::rank}) {
    set_auto_dynamic(mode);
    CheckedCell cell;
    const auto step = [&](const Ints& shape) {
      const Tensor x = cell.draw.reals(shape);
      const Tensor scale = cell.draw.reals({});
      return cell.step({x, cell.bias, scale}, cell.bias, [&] { return sum(x * cell.bias * scale); });
    };
    EXPECT_EQ(step({2, 3}), recorded);
    EXPECT_EQ(cell.abstract(0).shape, mode == AutoDynamic::rank ? Ints(unknown_rank) : Ints({unknown, unknown}));
    EXPECT_EQ(cell.abstract(1).shape, Ints(3));
    EXPECT_EQ(cell.abstract(2).shape, Ints());
    EXPECT_EQ(step({5, 1}), reused);
    EXPECT_EQ(step({2, 2, 3}), mode == AutoDynamic::rank ? recorded : rebuilt);
    EXPECT_EQ(step({0, 4, 1}), reused);
  }
}

TEST_F(Switches, ALoadersShapesFollowTheSwitch) {
  const std::vector<Ints> shapes{{32, 4}, {}, unknown_rank};
  EXPECT_EQ(auto_dynamic_shapes(shapes), shapes);
  set_auto_dynamic(AutoDynamic::shape);
  EXPECT_EQ(auto_dynamic_shapes(shapes), (std::vector<Ints>{{unknown, unknown}, {}, unknown_rank}));
  set_auto_dynamic(AutoDynamic::rank);
  EXPECT_EQ(auto_dynamic_shapes(shapes), std::vector<Ints>(3, unknown_rank));
}

TEST_F(Switches, WithTheCacheOffEveryStepIsInterpreted) {
  CheckedCell off({.cache = false});
  EXPECT_EQ(off.batch(2), interpreted);
  set_cache_enabled(false);
  CheckedCell cell;
  for (int i = 0; i < 2; ++i) EXPECT_EQ(cell.batch(2), interpreted);
  EXPECT_EQ(cell.stats().interpreted, 2);
  EXPECT_EQ(cell.stats().bytes, 0);
}

TEST(Widening, TheSizesOfChunksFollowFromTheWhole) {
  CheckedCell cell;
  const auto step = [&](int64_t width, int64_t chunks) {
    const Tensor x = cell.draw.reals({2, width});
    return cell.step(x, x, [&] {
      const Tensors pieces = chunk(x, chunks, 1);
      return sum(pieces[0] * pieces[1]) + sum(tanh(pieces[2]));
    });
  };
  EXPECT_EQ(step(9, 3), recorded);
  EXPECT_EQ(step(7, 3), rebuilt);
  // Pieces of 4, 4 and 3; of 1 each; and of 2 each, where four were asked for.
  EXPECT_EQ(step(11, 3), reused);
  EXPECT_EQ(step(3, 3), reused);
  EXPECT_EQ(step(6, 4), reused);
}

/// Runs in a new process, which has not read its switches yet.
[[noreturn]] void print_switches(std::initializer_list<std::pair<const char*, const char*>> variables) {
  for (const auto& [name, value] : variables) setenv(name, value, 1);
  std::cerr << error_of([] { std::cerr << int(auto_dynamic()) << cache_enabled() << logs_retraces() << ' '; });
  std::_Exit(0);
}

TEST(SwitchesDeathTest, EachStartsAsItsVariableSaysAndRankWins) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const ::testing::ExitedWithCode ends(0);
  const std::pair shape("MS_DEV_AUTO_DYNAMIC_SHAPE", "on");
  EXPECT_EXIT(print_switches({shape}), ends, "110 no error");
  EXPECT_EXIT(print_switches({shape, {"MS_DEV_AUTO_DYNAMIC_RANK", "on"}}), ends, "210 no error");
  EXPECT_EXIT(print_switches({{"TOPCELL_CACHE", "off"}, {"TOPCELL_LOG", "retrace"}}), ends, "001 no error");
  EXPECT_EXIT(print_switches({{"TOPCELL_CACHE", "no"}}), ends, "TOPCELL_CACHE must be on or off, not 'no'");
}

}  // namespace
}  // namespace topcell::testing
