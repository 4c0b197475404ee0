// A loader's seed, and its place after each way of entering and leaving a loop.

#include <gmock/gmock.h>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;

auto ten_rows(const nn::LoaderOptions& options = {.batch_size = 4}) {
  return nn::Loader(10, [](const Ints& rows) { return rows; }, options);
}

std::vector<int64_t> rows_of_a_loop(nn::Loader<Ints>& loader) {
  std::vector<int64_t> seen;
  for (const Ints& rows : loader) seen.insert(seen.end(), rows.begin(), rows.end());
  return seen;
}

std::vector<int64_t> order_of_a_new_loader() {
  auto loader = ten_rows({.shuffle = true});
  return rows_of_a_loop(loader);
}

TEST(LoaderSeeds, FollowManualSeedAndDifferFromLoaderToLoader) {
  manual_seed(1);
  const auto first = order_of_a_new_loader();
  EXPECT_NE(order_of_a_new_loader(), first);
  manual_seed(2);
  EXPECT_NE(order_of_a_new_loader(), first);
  manual_seed(1);
  EXPECT_EQ(order_of_a_new_loader(), first);
}

TEST(LoaderSeeds, AndOtherDrawsLeaveEachOtherAlone) {
  manual_seed(1);
  const auto order = order_of_a_new_loader();
  EXPECT_TRUE(same_bits(rand(4), rand(4, {.generator = Generator(1)})));
  manual_seed(1);
  rand(4);
  ten_rows();
  ten_rows({.shuffle = true, .seed = 0});
  EXPECT_EQ(order_of_a_new_loader(), order);
}

TEST(LoaderSeeds, ThatDifferBetweenTheShardsOfOneProcessAreRefused) {
  const auto make_shard = [](int index) { ten_rows({.shuffle = true, .shard = {index, 2}}); };
  for (const int seed : {1, 2}) {
    for (const int index : {0, 1}) {
      manual_seed(seed);
      make_shard(index);
    }
  }
  make_shard(0);
  make_shard(0);
  EXPECT_THAT(error_of([&] { make_shard(1); }), ::testing::HasSubstr("give them one .seed"));
}

TEST(Loops, ABreakOrAnExceptionEndsTheEpoch) {
  auto loader = ten_rows();
  for (const Ints& rows : loader) {
    if (rows[0] == 4) break;
  }
  EXPECT_EQ(loader.epoch(), 1);
  const auto fail_at_last_batch = [&] {
    for (const Ints& rows : loader) {
      if (rows[0] == 8) throw Error("bad batch");
    }
  };
  EXPECT_EQ(error_of(fail_at_last_batch), "bad batch");
  EXPECT_EQ(loader.epoch(), 2);
  EXPECT_EQ(rows_of_a_loop(loader).size(), 10);
  EXPECT_EQ(loader.epoch(), 3);
}

TEST(Loops, NextGoesOnWithinAnEpochAlsoInsideALoop) {
  auto loader = ten_rows();
  loader.next();
  EXPECT_THAT(rows_of_a_loop(loader), ElementsAre(4, 5, 6, 7, 8, 9));
  std::vector<int64_t> starts;
  for (const Ints& rows : loader) {
    starts.push_back(rows[0]);
    loader.next();
  }
  EXPECT_THAT(starts, ElementsAre(0, 8));
  EXPECT_EQ(loader.epoch(), 2);
  for ([[maybe_unused]] const Ints& rows : loader) {
    loader.next();
    break;
  }
  EXPECT_EQ(loader.epoch(), 3);
}

TEST(Loops, AnInnerOneIsWholeAndMovesNothing) {
  const nn::LoaderOptions options{.batch_size = 4, .shuffle = true, .seed = 3};
  auto loader = ten_rows(options), plain = ten_rows(options);
  std::vector<int64_t> seen;
  for (const Ints& rows : loader) {
    seen.insert(seen.end(), rows.begin(), rows.end());
    EXPECT_EQ(rows_of_a_loop(loader).size(), 10);
    EXPECT_EQ((*loader.begin()).size(), 4);
    EXPECT_EQ(tensor_named(loader.state(), "position").item<size_t>(), seen.size());
  }
  EXPECT_EQ(seen, rows_of_a_loop(plain));
  EXPECT_EQ(loader.epoch(), 1);
}

TEST(Loops, AnIteratorThatIsKeptAfterALookHoldsNoEpochBack) {
  auto loader = ten_rows();
  {
    const auto look = loader.begin();
    EXPECT_EQ((*look).size(), 4);
    EXPECT_EQ(rows_of_a_loop(loader).size(), 10);
    EXPECT_EQ(loader.epoch(), 2);
    loader.next();
  }
  EXPECT_EQ(rows_of_a_loop(loader).size(), 6);
}

TEST(Loops, APlaceThatWasSetInsideOneOutlastsItsBreak) {
  auto loader = ten_rows(), saved = ten_rows();
  saved.set_epoch(5);
  saved.next();
  for ([[maybe_unused]] const Ints& rows : loader) {
    copy_state(loader.state(), saved.state());
    break;
  }
  EXPECT_EQ(loader.epoch(), 5);
  EXPECT_EQ(rows_of_a_loop(loader).size(), 6);
  for ([[maybe_unused]] const Ints& rows : loader) {
    loader.set_epoch(2);
    break;
  }
  EXPECT_EQ(loader.epoch(), 2);
}

TEST(Loops, AnIteratorMayOutliveItsLoader) {
  std::optional<nn::Loader<Ints>> loader = ten_rows();
  const Tensor epoch = tensor_named(loader->state(), "epoch");
  {
    const auto kept = loader->begin();
    loader.reset();
  }
  EXPECT_EQ(epoch.item<int>(), 1);
}

}  // namespace
}  // namespace topcell::testing
