#include <topcell/mpi.h>

#include "../checks.h"

namespace {

TEST(KeptMpi, TwoRanks) {
  const tc::mpi::World world;
  ASSERT_EQ(world.size(), 2);
  EXPECT_EQ(tc::mpi::World(MPI_COMM_SELF).size(), 1);
  EXPECT_TRUE(world.shard().index == world.rank() && world.shard().count == 2);

  const tc::Tensor own = reals({1.0 + 4 * world.rank()});
  EXPECT_TRUE(holds(tc::cat(world.all_gather(own)), {1, 5}));
  using enum tc::mpi::Reduce;
  EXPECT_TRUE(
      holds(tc::cat({world.all_reduce(own, sum), world.all_reduce(own, min), world.all_reduce(own, max)}), {6, 1, 5}));
  const int64_t rows = 3 - 2 * world.rank();
  EXPECT_TRUE(holds(world.average(own, rows), {2}));

  tc::nn::Module net;
  const tc::Tensor& w = net.add_parameter("w", tc::clone(own));
  EXPECT_TRUE(holds(world.average(tc::Gradients(w, own), rows)[w], {2}));
  world.broadcast(net);
  world.broadcast(own, 1);
  world.barrier();
  EXPECT_TRUE(holds(tc::cat({w, own}), {1, 5}));
}

}  // namespace
