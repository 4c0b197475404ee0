// Every rank runs every test, in a job of any size.

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/wait.h>
#include <topcell/mpi.h>

#include <cmath>

#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

Tensor end_to_end(const NamedTensors& state) {
  Tensors parts;
  for (const auto& [name, tensor] : state) parts.push_back(tensor.flatten().to(float64));
  return cat(parts);
}

/// A convolutional net on 37 rows. An epoch's last batch has one, so all ranks but the first get none.
struct Training {
  explicit Training(nn::Shard shard)
      : batches({Draw(1).reals({37, 1, 6, 6}, -1, 1, float32), Draw(2).integers(37, 3)},
                {.batch_size = 9, .shuffle = true, .shard = shard}) {}

  /// Calls `at_end` inside the loop, since leaving that ends the epoch.
  void run(int steps, const mpi::World* world, const std::function<void()>& at_end = [] {}) {
    while (steps > 0) {
      for (const auto& [x, y] : batches) {
        Tape tape(cell, {x, y});
        const Gradients own = tape.gradient(cross_entropy(net(x), y), net.parameters());
        adam.step(world ? world->average(own, x.size(0)) : own);
        if (--steps == 0) return at_end();
      }
    }
  }

  nn::Sequential net{nn::Conv2d(1, 4, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(16, 3)};
  optim::Adam adam{net.parameters(), {.lr = 1e-2}};
  nn::Loader<std::array<Tensor, 2>> batches;
  const Checkpoint checkpoint{{{"model", net}, {"optimizer", adam}, {"loader", batches}}};
  const Cell cell;
};

struct Job : ::testing::Test {
  void expect_as_alone(const Training& together, int steps) const {
    manual_seed(0);
    Training alone({});
    world.broadcast(alone.net);
    alone.run(steps, nullptr);
    const Tensor weights = end_to_end(together.net.state()), expected = end_to_end(alone.net.state());
    EXPECT_LE(max(abs(weights - expected)).item<double>(), size == 1 ? 0 : 1e-5);
    const Tensor state = end_to_end(together.checkpoint.state());
    for (const Tensor& theirs : world.all_gather(state)) EXPECT_TRUE(same_bits(theirs, state));
  }

  const mpi::World world;
  const int rank = world.rank(), size = world.size();
  const bool is_last = rank == size - 1;
};

TEST_F(Job, TwentyStepsAgreeWithOneProcessAndLeaveTheSameBitsOnEveryRank) {
  manual_seed(rank);
  Training together(world.shard());
  world.broadcast(together.net, together.adam);
  together.run(20, &world);
  expect_as_alone(together, 20);
}

TEST_F(Job, ACheckpointResumesOnAnotherNumberOfRanksOfAHostsCommunicator) {
  const ScratchFolder folder;
  const std::string file = folder.path() + "/run.safetensors";
  MPI_Comm fewer = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, is_last, rank, &fewer);
  {
    const mpi::World part(fewer);
    EXPECT_EQ(part.size(), is_last ? 1 : size - 1);
    manual_seed(0);
    Training first(part.shard());
    part.broadcast(first.net);
    first.run(7, &part, [&] {
      if (rank == 0) first.checkpoint.save(file);
    });
  }
  MPI_Comm_free(&fewer);
  Training resumed(world.shard());
  if (rank == 0) resumed.checkpoint.load(file);
  world.broadcast(resumed.checkpoint);
  resumed.run(13, &world);
  expect_as_alone(resumed, 20);
}

TEST_F(Job, EachRankDrawsItsOwnNumbersFromOneSavedState) {
  const ScratchFolder folder;
  const std::string file = folder.path() + "/run.safetensors";
  const Checkpoint streams(std::vector<Checkpoint::Part>{});
  auto jitted = jit([](const Tensor& x) { return rand_like(x, {.generator = default_generator()}); });
  manual_seed(3);
  streams.save(file);
  const Tensor own = rand(8);
  EXPECT_EQ(equal(own, rand(8, {.generator = Generator(3)})), rank == 0);
  const Tensors all = world.all_gather(own);
  for (int other = 0; other < size; ++other) EXPECT_EQ(equal(all[other], own), other == rank);

  manual_seed(10 + rank);
  if (rank == 0) streams.load(file);
  world.broadcast(streams);
  EXPECT_TRUE(same_bits(jitted(own), own));
  const mpi::World inner(MPI_COMM_SELF);
  streams.load(file);
  EXPECT_TRUE(same_bits(rand(8), own));
}

TEST_F(Job, RanksShareASplitAndAShuffleHoweverTheyWereSeeded) {
  manual_seed(rank);
  const mpi::World again;
  const Tensor split = randperm(30, {.generator = shared_generator()});
  for (const Tensor& theirs : again.all_gather(split)) EXPECT_TRUE(same_bits(theirs, split));

  if (rank == 0) nn::Sampler(5, {.shuffle = true}).next();
  for (const auto& [part] : nn::Loader({arange(30)}, {.batch_size = 30, .shuffle = true, .shard = again.shard()})) {
    EXPECT_TRUE(same_bits(sort(cat(again.all_gather(part))).values, arange(30)));
  }
}

TEST_F(Job, RanksMayTakeDifferentBranchesAndRebuildAtDifferentSteps) {
  const Tensors weights{parameter(Draw(1).reals(3)), parameter(Draw(2).reals(3)), parameter(ones(2))};
  const Cell cell;
  for (int step = 0; step < 6; ++step) {
    const auto rows_of = [&](int r) { return Draw(r + 1).reals({step > r ? (step + r) % 4 : 2, 3}); };
    const auto losses_of = [&](int r) { return square(matmul(rows_of(r), weights[(step / 2 + r) % 2])); };
    Tape own(cell);
    const Tensor loss = mean(losses_of(rank));
    const Gradients average = world.average(own.gradient(loss, weights), rows_of(rank).size(0));

    Tape whole;
    Tensors losses = zeros(0, {float64});
    for (int r = 0; r < size; ++r) {
      if (rows_of(r).size(0) != 0) losses.push_back(losses_of(r));
    }
    const Tensor whole_loss = mean(cat(losses));
    const Gradients expected =
        losses.size() > 1 ? whole.gradient(whole_loss, weights) : Gradients(weights, {{}, {}, {}});
    for (size_t i = 0; i < weights.size(); ++i) {
      EXPECT_EQ(average.reached(i), expected.reached(i)) << step;
      EXPECT_TRUE(close_to(average[i], expected[i])) << step;
    }
    EXPECT_TRUE(close_to(world.average(loss, rows_of(rank).size(0)), losses.size() > 1 ? whole_loss : scalar(0)));
  }
}

TEST_F(Job, AveragesTensorsOfSeveralDtypesAcrossSeveralBuckets) {
  const Tensors values{arange(700'001.0), full({2, 3}, 4, {float64}), ones(0), arange(1'500'000.0),
                       ones(2, {bfloat16})};
  Tensors own;
  for (const Tensor& value : values) own.push_back((value.to(float64) * (rank + 1)).to(value.dtype()));
  // The weights are 1 and 3 for the first and the last rank, so that every sum is exact.
  const Gradients average = world.average(Gradients(values, own), is_last ? 3 : rank == 0);
  for (size_t i = 0; i < values.size(); ++i) {
    const Tensor expected = (values[i].to(float64) * ((1 + 3 * size) / 4.0)).to(values[i].dtype());
    EXPECT_EQ(average[i].dtype(), expected.dtype());
    EXPECT_TRUE(allclose(average[i].to(float64), expected.to(float64), {.rtol = 1e-6})) << i;
  }
}

TEST_F(Job, AveragesAFrozenParameterThatWasWatched) {
  const Tensors frozen{parameter(ones(2)), parameter(ones(2))};
  for (const Tensor& weight : frozen) weight.set_trainable(false);
  Tape tape;
  tape.watch(frozen[0]);
  const Tensor other = parameter(ones(2));
  const Tensor loss = sum((is_last ? frozen[0] : other) * frozen[1] * size);
  const Gradients mean = world.average(tape.gradient(loss, frozen, {.allow_unreached = true}), 1);
  EXPECT_TRUE(close_to(mean[0], ones(2), 1e-6));
  EXPECT_FALSE(mean.reached(1));
}

TEST_F(Job, AForkedChildIsNoRankAndMayExit) {
  std::optional<mpi::World> inherited(std::in_place);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const std::string error = error_of([&] { inherited->barrier(); });
    inherited.reset();
    std::exit(error.find("a forked child is no rank") == std::string::npos);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(inherited->all_reduce(scalar(1)).item<int>(), size);
}

TEST_F(Job, ReducesEveryDtype) {
  for (const DType dtype : {uint8, int32, int64, float16, bfloat16, float32, float64}) {
    const Tensor own = tensor({{rank, 1}, {2, 5 - rank}}).to(dtype).transpose(0, 1);
    const int ranks = size * (size - 1) / 2;
    EXPECT_TRUE(same_bits(world.all_reduce(own), tensor({{ranks, 2 * size}, {size, 5 * size - ranks}}).to(dtype)));
    EXPECT_TRUE(same_bits(world.all_reduce(own, mpi::Reduce::min), tensor({{0, 2}, {1, 6 - size}}).to(dtype)));
    EXPECT_TRUE(same_bits(world.all_reduce(own, mpi::Reduce::max), tensor({{size - 1, 2}, {1, 5}}).to(dtype)));
  }
  EXPECT_TRUE(same_bits(world.all_reduce(tensor({is_last, false})), tensor({true, false})));
  EXPECT_TRUE(std::isnan(world.all_reduce(scalar(is_last ? NAN : 1), mpi::Reduce::max).item<double>()));
}

TEST_F(Job, GathersUnequalTensorsAndBroadcastsFromAnyRank) {
  const Tensors all = world.all_gather(full({rank, 2}, rank));
  EXPECT_EQ(all.size(), size);
  for (int r = 0; r < size; ++r) EXPECT_TRUE(same_bits(all[r], full({r, 2}, r)));
  const Tensor target = full({1100, 1000}, rank, {int32});
  world.broadcast(target.transpose(0, 1), size - 1);
  EXPECT_TRUE(equal(target, full_like(target, size - 1)));
  EXPECT_THAT(error_of([&] { world.broadcast(target, size); }), HasSubstr("there is no rank"));
}

TEST_F(Job, RefusesToCutAGradientOff) {
  const Tensor w = parameter(ones(2));
  Tape tape;
  EXPECT_THAT(error_of([&] { world.all_reduce(2 * w); }), HasSubstr("no gradient flows"));
  EXPECT_THAT(error_of([&] { world.all_gather(2 * w); }), HasSubstr("no gradient flows"));
  EXPECT_THAT(error_of([&] { world.average(sum(w), 1); }), HasSubstr("no gradient flows"));
}

TEST_F(Job, RanksShareTheCoresAndOneInstructionSet) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof(cores), &cores);
  unsetenv("TOPCELL_THREADS");
  set_thread_count(1000);
  if (is_last) set_isa(Isa::baseline);
  const mpi::World again;
  EXPECT_EQ(thread_count(), std::max(1, CPU_COUNT(&cores) / size));
  EXPECT_EQ(isa(), Isa::baseline);
  set_isa(Isa::avx512);
}

struct Disagreement : Job {
  void SetUp() override {
    if (size == 1) GTEST_SKIP() << "it takes two";
  }
  const std::string last = "rank " + std::to_string(size - 1);
};

TEST_F(Disagreement, OnNamesOrShapesIsListedOnEveryRank) {
  nn::Module net;
  net.add("head", nn::Linear(4, is_last ? 3 : 2, {.bias = false}));
  const Tensor gain = net.add_parameter(is_last ? "scale" : "gain", full(1, rank + 0.5));
  EXPECT_EQ(
      error_of([&] { world.broadcast(net); }),
      "broadcast: " + last +
          " differs from rank 0: scale is extra; head.weight is float32[3, 4], not float32[2, 4]; gain is missing");
  EXPECT_EQ(gain.item<double>(), rank + 0.5);
  EXPECT_THAT(error_of([&] { world.average(Gradients(net.parameters(), {{}, {}}), 1); }), HasSubstr("scale is extra"));
  const Tensors pair = is_last ? Tensors{parameter(gain, "b"), parameter(gain, "a")}
                               : Tensors{parameter(gain, "a"), parameter(gain, "b")};
  EXPECT_THAT(error_of([&] { world.average(Gradients(pair, pair), 1); }), HasSubstr("in another order"));
}

TEST_F(Disagreement, OnTheWeightsIsAnErrorThatNamesTheRemedy) {
  manual_seed(0);
  Training training(world.shard());
  const auto refusal = [&] { return error_of([&] { training.run(8, &world); }); };
  EXPECT_THAT(refusal(), HasSubstr("other values of 0.weight than rank 0"));
  world.broadcast(training.checkpoint);
  EXPECT_EQ(refusal(), "no error");
  if (is_last) training.adam.set_lr(0.5);
  EXPECT_THAT(refusal(), HasSubstr("call broadcast"));
}

TEST_F(Disagreement, OnTheCallIsAnErrorAfterWhichTheWorldGoesOn) {
  EXPECT_THAT(error_of([&] { is_last ? world.barrier() : void(world.all_gather(ones(1))); }),
              HasSubstr(last + " differs from rank 0: it calls barrier, not all_gather"));
  EXPECT_EQ(world.all_reduce(scalar(1)).item<int>(), size);
}

TEST_F(Disagreement, OnTheNumberOfStepsIsAnErrorAtEachLaterCall) {
  const mpi::World brief;
  for (int call = 0; call < 2 && !is_last; ++call) {
    EXPECT_THAT(error_of([&] { brief.barrier(); }), HasSubstr(last + " has left"));
  }
}

}  // namespace
}  // namespace topcell::testing
