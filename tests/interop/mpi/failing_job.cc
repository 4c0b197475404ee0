// failing_job CHECKPOINT FAILURE: counts to 10, and saves after each step. The last rank fails after the fifth.

#include <topcell/mpi.h>
#include <topcell/topcell.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>

namespace tc = topcell;

namespace {

/// Gives the rank.
int count(const std::string& file, const std::string& failure) {
  const tc::mpi::World world;
  const tc::Tensor counts = tc::zeros(100'000);
  const tc::Checkpoint checkpoint({{"counts", counts}});
  if (world.rank() == 0 && std::filesystem::exists(file)) checkpoint.load(file);
  world.broadcast(checkpoint);
  if (world.rank() == 0) std::cout << "starts at " << counts.mean().item<double>() << '\n' << std::flush;

  for (auto step = counts(0).item<int>(); step < 10; ++step) {
    if (step == 5 && failure == "throw_between_worlds") return world.rank();
    if (step == 5 && world.rank() == world.size() - 1 && failure != "none") {
      if (failure == "kill") std::raise(SIGKILL);
      if (failure == "exit") std::exit(0);
      if (failure == "return") return world.rank();
      throw std::runtime_error("the data is bad");
    }
    if (step == 5 && failure == "throw_unheard") pause();
    counts.copy_from(counts + world.average(tc::ones_like(counts), world.rank() == 0));
    if (world.rank() == 0) checkpoint.save(file);
  }
  return world.rank();
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is one of the failures
  const std::string file = argv[1], failure = argv[2];
  if (failure == "throw_uncaught") count(file, failure);
  if (failure == "throw_in_host") MPI_Init(&argc, &argv);
  int status = 0;
  try {
    const int rank = count(file, failure);
    if (failure == "throw_between_worlds" && rank == 1) throw std::runtime_error("the data is bad");
    const tc::mpi::World next;
  } catch (const std::exception& error) {
    std::cerr << "error: " + std::string(error.what()) + '\n';
    status = 1;
  }
  if (failure == "throw_in_host") MPI_Finalize();
  return status;
}
