#pragma once

/// \file
/// Data-parallel training. Link `topcell::mpi`, and see docs/distributed.md.

#include <mpi.h>
#include <topcell/gradients.h>
#include <topcell/nn/loader.h>

#include <memory>
#include <unordered_map>

namespace topcell::mpi {

class Channel;
class RankStreams;

/// How `World::all_reduce` combines.
enum class Reduce : uint8_t { sum, min, max };

/// The processes that train together. All make the same calls in the same order, from one thread each, and get the same
/// bits. Where their calls or tensors differ, or one has left, all get an `Error`. No gradient flows through a call.
/// While one is open, each rank's default generators give numbers of their own.
class World {
 public:
  /// Every process of the job, or without a launcher this one alone. Starts MPI unless the host has.
  World();
  /// The ranks of a host's communicator, whose own messages it never meets.
  explicit World(MPI_Comm communicator);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  /// Waits until the others leave too, or make another call, which then throws.
  ~World();

  /// This process's number, from 0.
  int rank() const;
  /// The number of processes.
  int size() const;
  /// This rank's part of each batch, for `LoaderOptions`.
  nn::Shard shard() const { return {rank(), size()}; }

  /// Gives every rank the state that rank 0 has: of modules, optimizers, schedules and loaders.
  template <class... Stateful>
    requires requires(const Stateful&... objects) { (objects.state(), ...); }
  void broadcast(Stateful&... objects) const {
    (broadcast(objects.state()), ...);
  }
  /// Overwrites tensors with those of rank `root`. Their names, dtypes and shapes must agree.
  void broadcast(const NamedTensors& tensors, int root = 0) const;
  /// The same for one tensor.
  void broadcast(const Tensor& tensor, int root = 0) const { broadcast(NamedTensors{{"the tensor", tensor}}, root); }

  /// The gradient of the whole batch's mean loss, from that of the mean over this rank's `rows`.
  /// Those of a rank with no rows are ignored. An entry is reached if it was on any other.
  /// At a parameter's 2nd, 4th, 8th... average, it throws if the ranks hold different values of it.
  Gradients average(const Gradients& gradients, int64_t rows) const;
  /// The same for a mean itself, such as the loss.
  Tensor average(const Tensor& mean, int64_t rows) const;

  /// Combines the ranks' tensors, element by element. It keeps their dtype.
  Tensor all_reduce(const Tensor& tensor, Reduce reduce = Reduce::sum) const;
  /// Each rank's tensor, in order. Their sizes may differ.
  Tensors all_gather(const Tensor& tensor) const;
  /// Returns when every rank has called it.
  void barrier() const;

 private:
  void require_same_parameters(const Tensors& sources) const;

  std::unique_ptr<Channel> channel_;
  std::unique_ptr<RankStreams> streams_;
  mutable std::unordered_map<uint64_t, uint64_t> averages_;  // how many each parameter has had, by its id
};

}  // namespace topcell::mpi
