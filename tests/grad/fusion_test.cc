#include <topcell/machine.h>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

void expect_unchanged_by_jit(const ListFunction& function, const Tensors& inputs) {
  const Tensors expected = function(inputs);
  const Tensors actual = jit(function)(inputs);
  for (size_t k = 0; k < expected.size(); ++k) EXPECT_TRUE(same_bits(actual[k], expected[k])) << "output " << k;
}

// Around the sizes at which a block, a piece of a sum or a task ends.
const Ints shapes[] = {{0, 3},     {1, 1},     {3, 5},     {1, 1025},   {1, 4097},  {1, 8193}, {1025, 1},
                       {65, 17},   {129, 64},  {4097, 3},  {700, 13},   {3, 4096},  {2, 4099}, {17, 1024},
                       {33, 1500}, {18, 4200}, {9, 7, 40}, {70, 2, 33}, {300, 300}, {9000, 2}};

TEST(Fusion, KeepsTheBitsOfEverySum) {
  Draw draw;
  for (const Ints& shape : shapes) {
    const Tensors inputs{draw.reals(shape, -1, 1, float32), draw.reals(shape[shape.size() - 1], -1, 1, float32)};
    for (const Ints& dims : {Ints(), Ints(0), Ints(1), Ints(-1), Ints({0, -1})}) {
      SCOPED_TRACE(::testing::Message() << shape << " over " << dims);
      expect_unchanged_by_jit([&](const Tensors& x) { return sum(tanh(x[0] * x[1]) + x[0], dims); }, inputs);
      expect_unchanged_by_jit(
          [&](const Tensors& x) -> Tensors {
            const Tensor y = x[0] * x[1];
            return {sum(y, dims), y, sum(y * y, dims, true), sum_to_size(y - 1, shape_of(x[1]))};
          },
          inputs);
    }
  }
}

TEST(Fusion, KeepsTheBitsOfSumsByChannel) {
  Draw draw;
  const Ints images[] = {{4, 3, 20, 20}, {70, 5, 3, 3},  {2, 3, 64, 64}, {2, 2, 65, 64},
                         {9, 1, 30, 30}, {5, 300, 1, 2}, {1, 7, 40, 9}};
  for (const Ints& shape : images) {
    for (const double scale : {1.0, 2e38}) {
      const Tensors inputs{draw.reals(shape, -scale, scale, float32), draw.reals({shape[1], 1, 1}, -1, 1, float32)};
      for (const Ints& dims : {Ints({0, 2, 3}), Ints({0, 3}), Ints({1, 3}), Ints({0, 2})}) {
        SCOPED_TRACE(::testing::Message() << shape << " over " << dims);
        const auto sums = [&](const Tensors& x) { return Tensors{sum(x[0] * x[1], dims), sum(x[0] - x[1], {2, 3})}; };
        expect_unchanged_by_jit(sums, inputs);
      }
    }
  }
}

TEST(Fusion, ReadsStridedBroadcastAndMixedInputs) {
  Draw draw;
  for (const Ints& shape : shapes) {
    SCOPED_TRACE(::testing::Message() << shape);
    Ints column = shape;
    column[shape.size() - 1] = 1;
    Ints wide = shape;
    wide[shape.size() - 1] *= 2;
    const Tensors inputs{transpose(clone(transpose(draw.reals(shape)))), draw.reals(column),
                         chunk(draw.reals(wide), 2, -1)[1], expand(draw.reals({}), shape), draw.flags(shape)};
    expect_unchanged_by_jit(
        [](const Tensors& x) -> Tensors {
          const Tensor larger = x[0] * x[1] > x[2];
          return {where(larger == x[4], x[0] - x[3], exp(x[3]) * x[2]), larger};
        },
        inputs);
  }
}

TEST(Fusion, ChainsCheapOpsInRegistersToTheBit) {
  const Isa before = isa();
  for (uint64_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    set_isa(std::min(before, static_cast<Isa>(seed % 3)));
    Draw draw(seed);
    const DType dtype = seed % 2 ? float32 : float64;
    // Too large for a plan, and with an end that fills no tile.
    const Ints shape{3, 700 + static_cast<int64_t>(seed)};
    const Tensors inputs{draw.reals(shape, -1, 1, dtype), draw.reals(shape[1], -1, 1, dtype),
                         draw.reals({}, 1, 2, dtype)};
    const auto program = [&](const Tensors& x) {
      Draw dice(seed);
      Tape tape;
      tape.watch(x);
      Tensors made = x[0];
      for (int count = 0; count < 40; ++count) {
        const Tensors all = join(x, made);
        const Tensor last = made[made.size() - 1], any = all[dice.bits() % all.size()];
        const std::function<Tensor()> choices[] = {[&] { return last + any; },
                                                   [&] { return any - last; },
                                                   [&] { return tanh(last * any); },
                                                   [&] { return -last; },
                                                   [&] { return any / (last * last + 1); },
                                                   [&] { return relu(last) - any; },
                                                   [&] { return square(sigmoid(last)); },
                                                   [&] { return where(last > any, last, 0.5); },
                                                   [&] { return x[0] * any; }};
        made.push_back(choices[dice.bits() % std::size(choices)]());
      }
      const Tensor result = made[40] + made[20];
      return join(result, made[10], tape.gradient(sum(result), x).values());
    };
    expect_unchanged_by_jit(program, inputs);
  }
  set_isa(before);
}

TEST(Fusion, AddsUpAChainsSumsWhetherOrNotItBroadcasts) {
  Draw draw;
  Cell cell;
  cell.set_inputs({Spec(float32, {unknown, unknown}), Spec(float32, {unknown, unknown})});
  for (const Ints& shape : {Ints({1, 16}), Ints({1, 16}), Ints({5, 16}), Ints({700, 16}), Ints({0, 16})}) {
    for (const int64_t rows : {int64_t{1}, shape[0]}) {
      const Tensors inputs{draw.reals(shape, -1, 1, float32), draw.reals({rows, 16}, -1, 1, float32)};
      const auto gradients = [&](Tape tape) {
        tape.watch(inputs);
        Tensor h = inputs[0];
        for (int i = 0; i < 20; ++i) h = h + tanh(h * inputs[1]) * inputs[1];
        return tape.gradient(sum(h), inputs);
      };
      const Gradients cached = gradients(Tape(cell, inputs));
      const Gradients uncached = gradients(Tape());
      for (size_t i = 0; i < 2; ++i) EXPECT_TRUE(same_bits(cached[i], uncached[i])) << shape << " by " << rows;
    }
  }
  EXPECT_EQ(cell.stats().reused, 9);
}

TEST(Fusion, AccumulatesProductsAndFoldsTransposesToTheBit) {
  Draw draw;
  for (const int64_t n : {1, 5, 70, 600}) {
    const Tensors inputs{draw.reals({n, 9}, -1, 1, float32), draw.reals({n, 33}, -1, 1, float32),
                         draw.reals({9, 33}, -1, 1, float32)};
    expect_unchanged_by_jit(
        [](const Tensors& x) -> Tensors {
          const Tensor total = exp(x[2]) + matmul(transpose(x[0]), x[1]);
          return {matmul(x[1], transpose(total)) + x[0], x[2] + matmul(transpose(x[0] * 2), x[1])};
        },
        inputs);
  }
}

}  // namespace
}  // namespace topcell::testing
