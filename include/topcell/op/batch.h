#pragma once

/// \file
/// What a batching rule takes and gives. Under `vmap`, a mapped input is held as a *stack*, whose first dimension runs
/// over the elements of the batch. The rule calls ordinary ops on the stacks, and so reads no size.

#include <topcell/op/shape.h>

namespace topcell::detail {
struct MapLevel;
}

namespace topcell::op {

/// The inputs of one op under `vmap`. The op's shape rule has accepted one element of them, and no input whose elements
/// that rule reads is mapped.
class Batch {
 public:
  /// \private
  Batch(const detail::MapLevel& level, Inputs inputs, const Tensor& count, int result_rank)
      : level_(level), inputs_(inputs), count_(count), result_rank_(result_rank) {}

  /// The number of inputs.
  size_t size() const { return inputs_.size(); }
  /// Whether input `i` differs between the elements.
  bool is_mapped(size_t i) const;
  /// The rank of one element of input `i`.
  int rank(size_t i) const { return inputs_[i].rank(); }
  /// The rank of one element of the op's first result.
  int result_rank() const { return result_rank_; }
  /// The number of elements, as a 0-d `int64` tensor.
  const Tensor& count() const { return count_; }

  /// The stack of a mapped input, and any other input as it is.
  const Tensor& operator[](size_t i) const;
  /// A stack for any input: one that is not mapped is expanded. Leading sizes of 1 raise each element to `least_rank`.
  Tensor stacked(size_t i, int least_rank = 0) const;

  /// \private
  const detail::MapLevel& level() const { return level_; }

 private:
  const detail::MapLevel& level_;
  Inputs inputs_;
  const Tensor& count_;
  int result_rank_;
};

/// What a batching rule gives.
struct Batched {
  /// The rule cannot serve this batch, so the op is mapped by a loop.
  Batched() = default;
  /// The stack of the op's result.
  Batched(Tensor stack) : results(std::move(stack)) {}
  /// One for each of its results.
  Batched(Tensors stacks) : results(std::move(stacks)) {}

  Tensors results;         ///< \private
  bool is_shared = false;  ///< \private The results are no stacks, but serve every element.
};

}  // namespace topcell::op
