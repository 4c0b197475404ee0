#pragma once

#include <list>
#include <mutex>

#include "grad/gradient_graph.h"

namespace topcell {

/// A phase's graph for one set of tracked inputs: a forward pass that also gives what their gradients will read, and a
/// gradient graph for each request.
class Variant : public std::enable_shared_from_this<Variant> {
 public:
  using Tracked = PoolVector<uint8_t>;

  /// What one call leaves for its backward passes.
  using Residuals = SavedBundle;

  struct Backward {
    Request request;
    GradientGraph graph;
  };

  Variant(std::shared_ptr<const Graph> graph, Tracked tracked);

  /// No other variant, living or dead, has this number.
  int64_t serial() const { return serial_; }
  const Tracked& tracked() const { return tracked_; }
  const Graph& graph() const { return *graph_; }
  /// It grows with each new gradient graph and plan.
  size_t bytes() const;

  /// Gives the outputs, each with storage of its own.
  PoolVector<Tensor> forward(op::Inputs inputs, Residuals& residuals) const;
  /// The gradient graph from the `reached` outputs to the `wanted` inputs. Clears `reached` for untracked outputs.
  const Backward& backward_for(std::span<uint8_t> reached, std::span<const uint8_t> wanted) const;
  /// Gives the gradients that were reached.
  PoolVector<Tensor> backward(const Backward& backward, const Residuals& residuals, op::Inputs seeds) const;
  /// Whether the function writes to that input, which `repeat` then takes from the residuals.
  bool writes(size_t input) const;
  /// The forward pass again, as ordinary ops that tapes see, with the call's random numbers and none of its writes.
  Tensors repeat(const Tensors& inputs, const Residuals& residuals) const;

 private:
  Tensors record_forward(const Tensors& inputs, Tensors& residuals);
  void keep_for_gradients(const Tracer& tracer, Tensors& residuals);

  const int64_t serial_;
  const std::shared_ptr<const Graph> graph_;
  const Tracked tracked_;
  std::unique_ptr<Runner> forward_;
  size_t fixed_bytes_;

  // The traced step that gradient graphs are built from.
  mutable std::mutex mutex_;
  mutable SizeEmitter emitter_;
  std::unique_ptr<Journal> journal_;
  std::vector<op::Size> sizes_;
  std::vector<int32_t> input_slots_;
  std::vector<int32_t> output_slots_;
  mutable std::list<Backward> backwards_;
  mutable std::mutex growth_mutex_;  // is held too while that list grows, so that `bytes` need not wait for a build

  // Positions among the residuals.
  std::vector<int32_t> saved_at_;  // by slot
  std::vector<int32_t> shape_at_;  // by slot
  std::vector<std::pair<ValueId, int32_t>> repeated_at_;
};

}  // namespace topcell
