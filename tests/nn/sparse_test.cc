#include <cmath>
#include <thread>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

/// Of a loss whose gradient by the rows at `ids` is `slopes`.
Gradients gradient_of_lookup(const Tensor& table, const Tensor& ids, const Tensor& slopes) {
  Tape tape;
  return tape.gradient(embedding(ids, table), table, {.seeds = slopes});
}

TEST(RowGradients, AreTheSameCachedFoldedAndDense) {
  CheckedCell cell;
  const Tensor table = parameter(cell.draw.reals({9, 3}));
  for (const int64_t turns : {1, 1, 1, 40, 40, 55, 70, 70, 3}) {
    const Tensor ids = cell.draw.integers({turns, 2, 2}, 9);
    const auto loss = [&](const Tensor& weights) {
      Tensor h = embedding(scalar(1, {int32}), weights) + zeros({2, 2, 3}, {float64});
      for (int64_t i = 0; i < turns; ++i) h = tanh(h * cell.bias + embedding(ids(i), weights));
      return sum(h);
    };
    cell.step(ids, {table, cell.bias, table}, [&] { return loss(table); });
    Tape tape;
    EXPECT_TRUE(close_to(cell.gradients[0], tape.gradient(loss(table * 1), table)[0], 1e-14));
    EXPECT_TRUE(same_bits(cell.gradients[2], cell.gradients[0]));
  }
  EXPECT_GT(cell.stats().reused, 0);
}

TEST(RowGradients, ATableWithAnotherUseIsDense) {
  CheckedCell cell;
  const Tensor ids = tensor({1, 1});
  for (int step = 0; step < 3; ++step) {
    cell.step(ids, cell.weight, [&] { return sum(embedding(ids, cell.weight)) + sum(cell.weight); });
    EXPECT_EQ(doubles(select(cell.gradients[0], 1, 0)), (std::vector<double>{1, 3, 1, 1}));
  }
}

TEST(RowGradients, ShareNothingWithTheStepAndAreOneTensorToAllReaders) {
  const Tensor table = parameter(zeros({3, 1})), ids = tensor({2, 2}), slopes = ones({2, 1});
  const Gradients gradients = gradient_of_lookup(table, ids, slopes);
  ids.copy_from(0);
  slopes.copy_from(5);
  Tensor from_thread;
  std::thread reader([&from_thread, copy = gradients] { from_thread = copy.reached_values()[0]; });
  const Tensor own = gradients[table];
  reader.join();
  EXPECT_EQ(own.id(), from_thread.id());
  EXPECT_EQ(doubles(own), (std::vector<double>{0, 0, 2}));
  EXPECT_EQ(doubles((gradient_of_lookup(table, ids, slopes) * 2 + gradients)[0]), (std::vector<double>{20, 0, 2}));
}

TEST(RowGradients, GiveEachOptimizerTheBitsOfTheDenseOne) {
  const auto check = [](const auto& make, DType dtype) {
    Draw draw;
    const Tensor start = to(draw.reals({100, 11}), dtype);
    const Tensor by_rows = parameter(clone(start)), by_whole = parameter(clone(start));
    auto first = make(by_rows), second = make(by_whole);
    for (const int64_t count : {12, 0, 200, 5}) {
      const Tensor ids = draw.integers({count}, 6) * 7, slopes = to(draw.reals({count, 11}), dtype);
      first.step(gradient_of_lookup(by_rows, ids, slopes));
      second.step(Gradients(by_whole, index_add(zeros_like(start), 0, ids, slopes)));
      EXPECT_TRUE(same_bits(by_rows, by_whole));
    }
  };
  for (const DType dtype : {float32, float64, bfloat16}) {
    check([](const Tensor& w) { return optim::SGD(w, {.lr = 0.1}); }, dtype);
    check([](const Tensor& w) { return optim::SGD(w, {.lr = 0.1, .weight_decay = 0.1}); }, dtype);
    check([](const Tensor& w) { return optim::SGD(w, {.lr = 0.1, .momentum = 0.5}); }, dtype);
    check([](const Tensor& w) { return optim::Adam(w); }, dtype);
    check([](const Tensor& w) { return optim::SparseAdam(w); }, dtype);
  }
}

TEST(RowGradients, PlainSgdTakesNoMemoryOfTheTablesSize) {
  const Tensor table = parameter(zeros({1 << 16, 8})), ids = tensor({{5, 9}, {5, 0}});
  optim::SGD sgd(table, {.lr = 1});
  const Cell cell;
  release_pool();
  const int64_t before = pool_bytes();
  for (int step = 0; step < 4; ++step) {
    Tape tape(cell, ids);
    sgd.step(tape.gradient(sum(embedding(ids, table, 0)), table));
  }
  EXPECT_LT(pool_bytes() - before, 1 << 19);
  EXPECT_EQ(doubles(slice(select(table, 1, 7), 0, 0, 10)), (std::vector<double>{0, 0, 0, 0, 0, -8, 0, 0, 0, -4}));
}

TEST(RowGradients, AWriteToTheDenseFormReachesTheOptimizer) {
  const Tensor table = parameter(zeros({8, 1}));
  const Gradients gradients = gradient_of_lookup(table, tensor({2}), ones({1, 1}));
  gradients[0].copy_from(3);
  optim::SGD(table, {.lr = 1}).step(gradients);
  EXPECT_EQ(doubles(table), std::vector<double>(8, -3));
}

TEST(SparseAdam, MovesOnlyTheRowsThatAStepHasUsed) {
  const Tensor table = parameter(zeros({3, 1}, {float64}));
  optim::SparseAdam adam(table, {.lr = 0.1, .betas = {0.5, 0.75}, .eps = 0.25});
  std::vector<double> weights(3), means(3), squares(3);
  const std::vector<std::pair<int, double>> uses = {{0, 2}, {1, -1}, {0, 0}, {1, 3}, {0, 0}};
  int step = 0;
  for (const auto& [row, slope] : uses) {
    const Gradients gradients = gradient_of_lookup(table, tensor({row, row}), full({2, 1}, slope / 2, {float64}));
    if (++step == 5) {
      EXPECT_EQ(sum(gradients[0]).item<double>(), 0);
    }
    adam.step(gradients);
    means[row] = 0.5 * means[row] + 0.5 * slope;
    squares[row] = 0.75 * squares[row] + 0.25 * slope * slope;
    const double rate = 0.1 * std::sqrt(1 - std::pow(0.75, step)) / (1 - std::pow(0.5, step));
    weights[row] -= rate * means[row] / (std::sqrt(squares[row]) + 0.25);
    EXPECT_TRUE(close_to(table, tensor(weights, {3, 1}), 1e-14)) << step;
  }
}

TEST(SparseAdam, RefusesWhatHasNoRows) {
  const Tensor bias = parameter(zeros(3)), table = zeros({3, 2}), state = zeros({3, 2});
  EXPECT_THAT(error_of([&] { optim::SparseAdam(bias).step(Gradients(bias, ones(3))); }),
              ::testing::HasSubstr("the rows of matrices"));
  for (const Tensor& rows : {tensor({1, 1}), tensor({-1, 0}), tensor({0, 3})}) {
    EXPECT_THAT(error_of([&] { sparse_adam_update(table, rows, ones({2, 2}), state, state, 1); }),
                ::testing::HasSubstr("must rise and be in [0, 3)"));
  }
}

TEST(OptimizerState, DecaysToZeroAndNotToADenormal) {
  const auto check = [](const auto& make) {
    const Tensor weights = parameter(ones(3));
    auto optimizer = make(weights);
    optimizer.step(Gradients(weights, ones(3)));
    for (int step = 0; step < 400; ++step) optimizer.step(Gradients(weights, zeros(3)));
    for (const auto& [name, state] : optimizer.state()) {
      if (state.numel() != 3) continue;
      EXPECT_EQ(doubles(state), std::vector<double>(3)) << name;
    }
  };
  check([](const Tensor& w) { return optim::SGD(w, {.momentum = 0.7}); });
  check([](const Tensor& w) { return optim::Adam(w, {.betas = {0.7, 0.7}}); });
  check([](const Tensor& w) { return optim::RMSprop(w, {.alpha = 0.7, .momentum = 0.7, .centered = true}); });
}

}  // namespace
}  // namespace topcell::testing
