#pragma once

#include <topcell/detail/packed_weights.h>

#include "grad/runner/plan.h"

namespace topcell {

using detail::PackedWeights;

/// One primitive, with all worked out that follows from the layouts of its inputs: the shapes of its results, its walk
/// and its loop. See Note [Prepared ops].
class PreparedOp : public detail::Pooled {
 public:
  /// Equal for calls that one prepared op serves. It is 0 if the op is too large to gain, or is not pure.
  static uint64_t hash_of(detail::Primitive op, op::Inputs inputs);

  /// Learns from a call of a built-in op that has a hash, and has given these results.
  PreparedOp(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results);

  /// Runs the op, unless it differs from the prepared one in anything but its elements.
  bool try_run(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, PackedWeights& weights) const {
    if (op.definition != definition_) return false;
    return method_(*this, op, inputs, results, weights);
  }
  size_t bytes() const;

 private:
  using Method = bool (*)(const PreparedOp&, detail::Primitive, op::Inputs, std::span<Tensor>, PackedWeights&);

  template <size_t count>
  static bool run_map(const PreparedOp& self, detail::Primitive op, op::Inputs inputs, std::span<Tensor> results,
                      PackedWeights& weights);
  template <void (PreparedOp::*work)(detail::Primitive, op::Inputs, std::span<Tensor>, PackedWeights&) const>
  static bool run_checked(const PreparedOp& self, detail::Primitive op, op::Inputs inputs, std::span<Tensor> results,
                          PackedWeights& weights);

  void make_views(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, PackedWeights& weights) const;
  void make_calls(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, PackedWeights& weights) const;
  void compute(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, PackedWeights& weights) const;
  void multiply(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, PackedWeights& weights) const;
  void run_as_usual(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, PackedWeights& weights) const;

  Method choose_method(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results);
  bool lower(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results);
  void allocate(std::span<Tensor> results) const;

  const detail::Definition* definition_;
  Method method_;
  PoolVector<int64_t> key_;
  PoolVector<Body> results_;  // for each, its dtype and its layout alone
  // Their bases are the inputs, then the results, and then gathered copies of inputs.
  PoolVector<std::variant<Plan::MapCall, Plan::MoveCall>> calls_;
  PoolVector<Layout> views_;
  bool gathers_ = false;
};

}  // namespace topcell
