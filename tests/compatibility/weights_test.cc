#include "checks.h"

namespace {

TEST(KeptWeights, AnUndrawnModelLoadsFromPyTorchsFileAndFromShards) {
  const Folder folder;
  const tc::nn::Linear saved(2, 2);
  saved.bias.copy_from(reals({1, 2}));
  tc::write_tensors(folder / "a.pt", saved.state());
  tc::write_tensors(folder / "shards/", saved.state(), {.shard_bytes = 16});
  for (const char* name : {"a.pt", "shards"}) {
    const tc::nn::Linear layer = tc::nn::skip_init([] { return tc::nn::Linear(2, 2); });
    tc::load_state(layer.state(), folder / name);
    EXPECT_TRUE(holds(layer.bias, {1, 2}));
  }
}

}  // namespace
