#include "tests/kernels/each_isa.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

/// A batch norm if there are no groups.
Tensor norm_by_definition(const Tensors& in, int64_t groups) {
  const Tensor lines = groups == 0 ? in[0] : reshape(in[0], {in[0].size(0), groups, -1});
  const Ints dims = groups == 0 ? Ints{0, 2} : Ints{2};
  const Tensor centred = lines - mean(lines, dims, true);
  const Tensor normal = centred / sqrt(mean(square(centred), dims, true) + 1e-5);
  return reshape(normal, in[0].shape()) * unsqueeze(in[1], 1) + unsqueeze(in[2], 1);
}

Tensor norm_by_kernel(const Tensors& in, int64_t groups) {
  if (groups != 0) return group_norm(in[0], groups, in[1], in[2]);
  return batch_norm(in[0], {}, {}, in[1], in[2], {.training = true});
}

TEST(ChannelNorms, MatchTheirDefinitionOnPlanesOfAnyLength) {
  Draw draw;
  for (const Ints& shape : {Ints{70, 6, 1}, {40, 6, 9}, {3, 6, 64}, {5, 6, 101}, {2, 6, 2500}}) {
    const Tensors in{parameter(draw.reals(shape)), parameter(draw.reals(6)), parameter(draw.reals(6))};
    const Tensor target = draw.reals(shape);
    for (const int64_t groups : {0, 2}) {
      SCOPED_TRACE(::testing::Message() << shape << " in " << groups << " groups");
      const auto step = [&](Tensor (*norm)(const Tensors&, int64_t), const Cell& cell) {
        Tape tape(cell);
        const Tensor y = norm(in, groups);
        return join(Tensors{y}, tape.gradient(sum(sin(y) * target), in).values());
      };
      const Tensors expected = step(norm_by_definition, Cell());
      const Cell cell;
      kernels::for_each_isa([&] {
        // A saved graph writes the gradient over its seed.
        for (int repeat = 0; repeat < 3; ++repeat) {
          const Tensors actual = step(norm_by_kernel, cell);
          for (size_t k = 0; k < actual.size(); ++k) EXPECT_TRUE(close_to(actual[k], expected[k], 1e-9)) << k;
        }
      });
    }
  }
}

TEST(ChannelNorms, LeaveASeedThatTheUserHolds) {
  Draw draw;
  const Tensors in{parameter(draw.reals({4, 6, 900})), parameter(draw.reals(6)), parameter(draw.reals(6))};
  const Tensor seed = draw.reals({4, 6, 900}), before = clone(seed);
  const Cell cell;
  for (int repeat = 0; repeat < 4; ++repeat) {
    Tape tape(cell);
    tape.gradient(norm_by_kernel(in, 0), in, {.seeds = {seed}});
  }
  EXPECT_TRUE(same_bits(seed, before));
}

// The gradients of these ops read only their statistics or positions, so the tape need not hold the large result.
TEST(LaterResults, LeaveTheFirstToTheProgramAlone) {
  Draw draw;
  const Tensor x = parameter(draw.reals({2, 4, 6, 6}));
  const std::function<Tensor()> ops[] = {
      [&] { return group_norm(x, 2); },
      [&] { return layer_norm(x, 6); },
      [&] { return max_pool2d(x, 2); },
      [&] { return scaled_dot_product_attention(x, x, x); },
  };
  for (const auto& op : ops) {
    const Tape tape;
    const Tensor y = op();
    EXPECT_TRUE(tape.tracks(y));
    EXPECT_EQ(y.body().references, 1);
  }
}

}  // namespace
}  // namespace topcell::testing
