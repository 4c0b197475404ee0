#pragma once

#include "grad/backward_pass.h"
#include "grad/runner/runner.h"
#include "runtime/shapes/size_emitter.h"

namespace topcell {

/// The backward pass of a path for one request, as a graph. It holds nothing of any step: its parameters are a step's
/// saved tensors, shapes and seeds.
class GradientGraph {
 public:
  /// Where a parameter comes from.
  struct Source {
    enum Kind : uint8_t { saved, shape, seed } kind;
    int32_t index;
  };

  /// Traces the backward pass. `sizes` stands for `journal.sizes()`; the graph serves the steps whose sizes meet them.
  GradientGraph(Journal& journal, const Request& request, SizeEmitter& emitter, std::span<const op::Size> sizes);

  /// What `interpret` gives, to the bit. Only an optimised graph makes plans, and only if `may_plan`.
  PoolVector<Tensor> run(Journal& journal, std::span<Tensor> seeds, bool keep, bool may_plan = true) const;

  /// The same after the passes, which are too dear for a graph that may never be used again.
  GradientGraph optimised() const;
  bool is_optimised() const { return is_optimised_; }
  /// Whether a rule has read a tensor that its op was not given. The graph holds that very tensor as a constant, which
  /// the passes would take for unchanging, and a later step may name another.
  bool reads_outside_tensor() const { return reads_outside_tensor_; }
  /// Whether a rule has read such a tensor on the host, so that the graph holds only the numbers of that moment.
  bool has_stale_numbers() const { return has_stale_numbers_; }

  const Graph& graph() const { return graph_; }
  const Runner& runner() const { return *runner_; }
  std::span<const Source> sources() const { return sources_; }
  /// For each of `wrt`; those that are reached are the graph's outputs.
  const std::vector<bool>& reached() const { return reached_; }
  size_t bytes() const { return bytes_ + runner_->bytes(); }

 private:
  class Builder;

  /// A rule's use of a saved tensor. It is checked where the uncached pass would check it, since a hook may write.
  struct Read {
    int32_t slot;
    int32_t node;
    int32_t effects_before;
  };

  void lay_out();

  Graph graph_;
  std::shared_ptr<const Runner> runner_;
  std::vector<Source> sources_;
  std::vector<Read> reads_;
  std::vector<bool> reached_;
  size_t bytes_ = 0;
  bool has_effects_ = false;
  bool is_optimised_ = false;
  bool reads_outside_tensor_ = false;
  bool has_stale_numbers_ = false;
};

}  // namespace topcell
