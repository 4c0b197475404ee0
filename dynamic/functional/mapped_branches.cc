#include "dynamic/functional/mapped_branches.h"

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>

#include "dynamic/functional/mapper.h"
#include "dynamic/functional/subgraphs.h"
#include "runtime/dispatch/op_table.h"

namespace topcell {
namespace {

/// From the outermost on, as the first dimensions of the `unmapped_stack` are.
PoolVector<MapLevel> levels_of(const Tensor& tensor) {
  if (!is_mapped(tensor)) return {};
  PoolVector<MapLevel> levels = levels_of(mapping_of(tensor).stack);
  levels.push_back(mapping_of(tensor).level);
  return levels;
}

/// The row-major position of the first element for which the flag has that value, if there is one.
std::optional<int64_t> first_with(const Tensor& flag, bool value) {
  const Tensor all = dense(unmapped_stack(flag));
  const std::span flags(static_cast<const bool*>(all.body().data), all.numel());
  const auto found = std::ranges::find(flags, value);
  return found == flags.end() ? std::nullopt : std::optional(found - flags.begin());
}

/// Runs a branch for a whole batch, of which only some elements take it. The others may hold values for which the
/// branch fails, or has an infinite derivative, and 0 · ∞ would spoil a gradient. So in each mapped tensor from
/// outside, they get the values of one element that does take it.
class TakenBy final : public Transform {
 public:
  explicit TakenBy(const Tensor& flag) : flag_(flag), levels_(levels_of(flag)), taker_(levels_.size()) {
    int64_t position = first_with(flag, true).value_or(0);
    for (size_t dim = taker_.size(); dim-- > 0;) {
      const int64_t size = unmapped_stack(flag).body().sizes[dim];
      taker_[dim] = position % size;
      position /= size;
    }
  }

 private:
  void apply(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) override {
    // The user's backward code may make something of a seed of zeros, so what it gives for the others is cut off.
    const bool runs_users_code = op.definition->gradient && (op.definition->varies || !is_built_in(*op.definition));
    Tensors operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor operand = masked(inputs[i]);
      const bool is_cut = runs_users_code && is_differentiable(operand.dtype());
      operands.push_back(is_cut ? where(flag_, operand, detach(operand)) : operand);
    }
    if (op.definition->gives_view && operands[0].id() != inputs[0].id()) {
      // The view will be of a copy, through which a write would be lost.
      unmapped_stack(operands[0]).body().owner->role = Role::index_copy;
    }
    std::ranges::copy(execute_on(op, operands, results.size()), results.begin());
  }

  void write(const Tensor& target, const Tensor& source) override {
    if (is_made_since(first_id_, target.body().owner->id)) return target.copy_from(masked(source));
    op::fail(
        "only some elements of vmap take this branch, so it can write to no tensor from outside; return the value, and "
        "write it after");
  }

  Tensor masked(const Tensor& input) const {
    if (!is_mapped(input) || is_made_since(first_id_, input)) return input;
    // The taker may be one that a branch around this one stands in for, so its values come through an op.
    return where(flag_, input, as_the_taker_has(detach(input)));
  }

  /// A constant, since no gradient reaches the elements that it stands in for.
  Tensor as_the_taker_has(const Tensor& input) const {
    const PoolVector<MapLevel> levels = levels_of(input);
    const Tensor& stack = unmapped_stack(input);
    PoolVector<MapLevel> others;
    Layout layout;
    for (int dim = 0; dim < stack.rank(); ++dim) {
      const bool is_level = dim < std::ssize(levels);
      const auto of_flag = is_level ? std::ranges::find(levels_, levels[dim].id, &MapLevel::id) : levels_.end();
      if (of_flag != levels_.end()) {
        layout.offset += taker_[of_flag - levels_.begin()] * stack.body().strides[dim];
        continue;
      }
      layout.push_back(stack.body().sizes[dim], stack.body().strides[dim]);
      if (is_level) others.push_back(levels[dim]);
    }
    Tensor entry = detached_alias(view(stack, layout));
    for (const MapLevel& level : others) entry = mapped(std::move(entry), level);
    return entry;
  }

  Tensor flag_;
  PoolVector<MapLevel> levels_;  // of the flag
  PoolVector<int64_t> taker_;    // its position at each of those levels
  uint64_t first_id_ = next_id();
};

Tensors run_branch(const ListFunction& function, const Tensors& operands, const Tensor& flag) {
  const TakenBy taken(flag);
  return call_users(function, operands);
}

}  // namespace

bool is_true_for_any(const Tensor& flag) { return first_with(flag, true).has_value(); }

Tensors mapped_cond(const Tensor& flag, const ListFunction& if_true, const ListFunction& if_false,
                    const Tensors& operands) {
  if (!first_with(flag, false)) return call_users(if_true, operands);
  if (!first_with(flag, true)) return call_users(if_false, operands);
  const Tensors first = run_branch(if_true, operands, flag);
  const Tensors second = run_branch(if_false, operands, logical_not(flag));
  const auto are_alike = [](const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && same_sizes(sizes_of(a), sizes_of(b));
  };
  if (!std::ranges::equal(first, second, are_alike)) {
    op::fail("vmap maps the predicate, so the functions must give the same dtypes and shapes, but give {} and {}",
             first, second);
  }
  Tensors results;
  for (size_t k = 0; k < first.size(); ++k) results.push_back(where(flag, first[k], second[k]));
  return results;
}

}  // namespace topcell
