#include <thread>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

nn::Module one_of_each_layer() {
  nn::Module net;
  net.add("tokens", nn::Embedding(5, 4, {.padding_idx = 1}));
  net.add("conv", nn::Conv2d(2, 2, 3));
  net.add("lstm", nn::LSTM(4, 4));
  net.add("block", nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 8}));
  net.add("norm", nn::BatchNorm1d(4));
  nn::init::orthogonal(net.add("head", nn::Linear(4, 4)).weight);
  return net;
}

TEST(SkipInit, NothingIsDrawnAndConstantsAreSet) {
  const Tensor before = default_generator().get_state();
  nn::Module undrawn = nn::skip_init(one_of_each_layer);
  EXPECT_TRUE(same_bits(default_generator().get_state(), before));
  EXPECT_TRUE(same_bits(tensor_named(undrawn.state(), "norm.running_var"), ones(4)));

  const nn::Module drawn = one_of_each_layer();
  EXPECT_FALSE(same_bits(default_generator().get_state(), before));
  undrawn.copy_from(drawn);
  for (const auto& [name, tensor] : undrawn.state()) EXPECT_TRUE(same_bits(tensor, tensor_named(drawn.state(), name)));
}

TEST(SkipInit, ItHoldsForOneCallOnOneThread) {
  const auto draws = [] {
    const Tensor x = zeros(1);
    nn::init::uniform(x, 1, 2);
    return x.item<float>() != 0;
  };
  nn::skip_init([&] {
    EXPECT_FALSE(nn::skip_init(draws));
    EXPECT_FALSE(draws());
    std::thread([&] { EXPECT_TRUE(draws()); }).join();
  });
  EXPECT_THROW(nn::skip_init([] { return nn::Linear(-1, 2); }), Error);
  EXPECT_TRUE(draws());
}

}  // namespace
}  // namespace topcell::testing
