#pragma once

// Note [Prepared ops]
// A forward op on small tensors spends most of its time around its kernel, as a node of a graph does. A cell's steps
// call the same ops on the same layouts again and again, so the cell prepares each of them once. It expects the op that
// the last step called at this position, and otherwise looks the call up by a hash.
//
// Either way the call is compared with the prepared op in full, and then runs at once. So nothing is ever pending, and
// a step that strays has nothing to undo. A prepared op knows nothing of the wiring, which lets it serve every turn of
// a loop and every branch of a tree.

#include <topcell/machine.h>

#include "dynamic/cell/prepared_op.h"
#include "runtime/modes/observer.h"
#include "runtime/tensor/id_map.h"

namespace topcell {

/// The prepared ops of a cell. One tape at a time borrows them.
class PreparedOps final : public OpRunner, public detail::Pooled {
 public:
  /// It keeps no more than this, or than the cell's budget if that is less.
  static constexpr int64_t most_bytes = 1 << 20;

  /// Gives false if the step had better go without. It prepares new ops until it holds `bytes`.
  bool begin_step(int64_t bytes);
  void run(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) override;
  /// The tape has recorded so many ops, whether or not it has used this.
  void end_step(int64_t op_count) noexcept;

  /// How many of the latest step's ops were prepared.
  int64_t served() const { return static_cast<int64_t>(position_) - unserved_; }

 private:
  /// The unit is about what a prepared op saves. Like a cell's `Credit`, it counts and never reads a clock.
  static constexpr int64_t most_credit = 100'000;

  void run_unexpected(const PreparedOp*& expected, detail::Primitive op, op::Inputs inputs, std::span<Tensor> results);
  void forget();

  size_t position_ = 0;
  PoolVector<const PreparedOp*> expected_;  // by position
  PackedWeights weights_{16 << 20};         // which a step multiplies many times, until it ends
  PoolVector<std::unique_ptr<const PreparedOp>> ops_;
  IdMap numbers_;  // from a call's hash to its place in `ops_`
  Isa isa_ = isa();
  int64_t bytes_ = 0;
  int64_t allowed_bytes_ = 0;
  int64_t unserved_ = 0;
  int64_t credit_ = most_credit;
};

}  // namespace topcell
