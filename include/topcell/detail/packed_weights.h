#pragma once

#include <topcell/tensor.h>

#include <memory>
#include <span>

namespace topcell::detail {

/// The packed copies that kernels have made of some weights: see Note [Packed weights]. A weight is packed when a
/// second piece of work meets it unwritten, and never if a host may write to it unseen. Several threads may use this at
/// once.
class PackedWeights {
 public:
  explicit PackedWeights(int64_t most_bytes = INT64_MAX);
  ~PackedWeights();

  /// Calls `work`, whose kernels may keep copies of those of `weights` that are defined.
  template <class Work>
  void keep_during(std::span<const Tensor> weights, const Work& work) const {
    run(weights, [](const void* context) { (*static_cast<const Work*>(context))(); }, &work);
  }
  /// Lets go of all other weights and their copies, and of the copies that a write has outdated.
  void keep_only(std::span<const Tensor> weights) const noexcept;

 private:
  struct State;
  class Keeper;

  void run(std::span<const Tensor> weights, void (*work)(const void* context), const void* context) const;

  std::unique_ptr<State> state_;
};

}  // namespace topcell::detail
