#include "dynamic/cell/prepared_ops.h"

#include "kernels/machine/isa.h"
#include "runtime/dispatch/executor.h"
#include "runtime/dispatch/op_table.h"

namespace topcell {
namespace {

// In `numbers_`, for a call that has come once. Most calls that come only once should cost no preparation.
constexpr int32_t seen_once = -2;
// The table grows fourfold, once it is half full.
constexpr int64_t bytes_for_a_hash = 8 * 16;

}  // namespace

void PreparedOps::forget() {
  expected_.clear();
  ops_.clear();
  numbers_ = IdMap();
  isa_ = isa();
  bytes_ = 0;
}

bool PreparedOps::begin_step(int64_t bytes) {
  // A loop of any length has its first turns at the same positions, so the list never shrinks.
  const size_t positions = std::min<size_t>(position_, bytes / sizeof(void*));
  position_ = 0;
  unserved_ = 0;
  if (credit_ <= 0) return false;
  allowed_bytes_ = bytes;
  if (isa_ != isa() || (bytes != 0 && bytes_ >= bytes)) forget();
  if (positions > expected_.size()) expected_.resize(positions);
  return true;
}

void PreparedOps::end_step(int64_t op_count) noexcept {
  weights_.keep_only({});
  // A step that goes without earns a little too, so that a later one tries again.
  constexpr int64_t steps_between_trials = 64;
  credit_ = std::min(credit_ + served() + op_count / steps_between_trials + 1, most_credit);
}

void PreparedOps::run(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) {
  const PreparedOp* beyond_the_list = nullptr;
  const PreparedOp*& expected = position_ < expected_.size() ? expected_[position_] : beyond_the_list;
  ++position_;
  // A prepared op holds the loops of one instruction set.
  if (kernels::isa_index() != static_cast<int>(isa_)) [[unlikely]] {
    return topcell::run(op, inputs, results);
  }
  if (!expected || !expected->try_run(op, inputs, results, weights_)) run_unexpected(expected, op, inputs, results);
}

[[gnu::noinline]] void PreparedOps::run_unexpected(const PreparedOp*& expected, detail::Primitive op, op::Inputs inputs,
                                                   std::span<Tensor> results) {
  constexpr int64_t cost_of_a_search = 2;
  constexpr int64_t cost_of_preparing = 40;
  const uint64_t hash = PreparedOp::hash_of(op, inputs);
  const int32_t number = hash == 0 ? IdMap::absent : numbers_.find(hash);
  expected = number >= 0 ? ops_[number].get() : nullptr;
  // Any other op saves more than its search costs.
  if (hash != 0 && (!expected || op.definition->elementwise)) credit_ -= cost_of_a_search;
  if (expected && expected->try_run(op, inputs, results, weights_)) return;

  ++unserved_;
  // A closure or a user's kernel is host code, which may even end this step. So nothing may follow it here.
  if (hash == 0 || expected || bytes_ >= allowed_bytes_ || !is_built_in(*op.definition)) {
    return topcell::run(op, inputs, results);
  }
  topcell::run(op, inputs, results);
  if (number == seen_once) {
    ops_.push_back(std::make_unique<const PreparedOp>(op, inputs, results));
    numbers_.insert(hash, static_cast<int32_t>(ops_.size()) - 1);
    bytes_ += static_cast<int64_t>(ops_.back()->bytes());
    credit_ -= cost_of_preparing;
  } else {
    numbers_.insert(hash, seen_once);
  }
  bytes_ += bytes_for_a_hash;
}

}  // namespace topcell
