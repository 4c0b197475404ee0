#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

TEST(EinsumOrder, AvoidsALargePartialProductWhereverItLies) {
  // One path serves both ends, though their best orders differ. The wrong one would need 800 MB.
  const auto gradient = [](Cell& cell, const Ints& sizes) {
    Tensors x;
    for (int i = 0; i < 3; ++i) x.push_back(ones({sizes[i], sizes[i + 1]}, {float64}));
    Tape tape(cell, x);
    tape.watch(x);
    return tape.gradient(sum(einsum("ij,jk,kl->il", x)), x)[1];
  };
  Cell cell;
  release_pool();
  set_pool_limit(pool_bytes() + (16 << 20));
  EXPECT_EQ(error_of([&] {
              EXPECT_TRUE(same_bits(gradient(cell, {10'000, 1, 10'000, 1}), full({1, 10'000}, 10'000, {float64})));
              EXPECT_TRUE(same_bits(gradient(cell, {1, 10'000, 1, 10'000}), full({10'000, 1}, 10'000, {float64})));
            }),
            "no error");
  set_pool_limit(no_pool_limit);
  EXPECT_EQ(cell.stats().recorded, 1);
}

TEST(EinsumOrder, TakesMoreOperandsThanItOrdersAtOnce) {
  Draw draw;
  Tensors matrices;
  for (int i = 0; i < 11; ++i) matrices.push_back(draw.reals({2 + i % 3, 2 + (i + 1) % 3}));
  Tensor product = matrices[0];
  for (int i = 1; i < 11; ++i) product = matmul(product, matrices[i]);
  const auto chain = [](const Tensors& x) -> Tensors { return einsum("ab,bc,cd,de,ef,fg,gh,hi,ij,jk,kl", x); };
  EXPECT_TRUE(close_to(chain(matrices)[0], product));
  EXPECT_TRUE(same_bits(jit(chain)(matrices)[0], chain(matrices)[0]));
}

TEST(EinsumOrder, GivesANumberAndRefusesSizesThatDiffer) {
  EXPECT_EQ(einsum("i,ij,j->", {tensor({1, 2}), tensor({{1, 2}, {3, 4}}), tensor({5, 6})}).item<int64_t>(), 95);
  EXPECT_THAT(error_of([] { einsum("i,i,i", {ones(2), ones(2), ones(3)}); }), ::testing::StartsWith("einsum(i,i,i, "));
}

}  // namespace
}  // namespace topcell::testing
