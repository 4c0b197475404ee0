#include <gtest/gtest.h>
#include <topcell/topcell.h>

namespace tc = topcell;

namespace {

TEST(Sparse, AdamMovesTheRowsInUse) {
  const tc::SparseAdamOptions options{.lr = 0.5, .betas = {0.9, 0.99}, .eps = 1e-9};
  const tc::Tensor table = tc::parameter(tc::zeros({3, 1})), rows = tc::tensor({1});
  tc::optim::SparseAdam adam(table, options);
  tc::Tape tape;
  adam.step(tape.gradient(tc::embedding(rows, table).sum(), table));
  const tc::Tensor by_hand = tc::zeros({3, 1});
  tc::sparse_adam_update(by_hand, rows, tc::ones({1, 1}), tc::zeros({3, 1}), tc::zeros({3, 1}), 1, options);
  EXPECT_EQ(table.to_vector<float>(), by_hand.to_vector<float>());
  EXPECT_NEAR(table.sum().item<double>(), -0.5, 1e-6);
}

TEST(GroupedAttention, HeadsShareAValue) {
  const tc::Tensor value = tc::tensor({1.0, 2.0}).reshape({2, 1, 1});
  const tc::Tensor y = tc::scaled_dot_product_attention(tc::ones({4, 1, 1}), value, value, {.enable_gqa = true});
  EXPECT_EQ(y.to_vector<float>(), (std::vector<float>{1, 1, 2, 2}));
}

}  // namespace
