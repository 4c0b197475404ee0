#pragma once

// The batching rules that whole families of ops share, and the parts that others are made of. `op/batch.h` explains the
// words. A set of inputs is made of `input(i)`, as in `keeps`.

#include <topcell/functional.h>
#include <topcell/op.h>

#include "runtime/tensor/mapped.h"

namespace topcell {

/// Calls `function` on one element of each input that `is_stack`, and gives the stacks of its results. The other inputs
/// are passed as they are, and those past the end of the flags are stacks. There is at least one stack, and all are
/// equally long. Mapped tensors that an earlier call with this level has made are valid again.
/// `dynamic/functional/` defines it.
Tensors call_mapped(const MapLevel& level, const ListFunction& function, const Tensors& inputs,
                    const std::vector<bool>& is_stack = {});

namespace op {

inline constexpr uint16_t first_two = input(0) | input(1);
inline constexpr uint16_t first_three = first_two | input(2);

/// Whether no input outside the set is mapped.
bool maps_only(const Batch& b, uint16_t inputs);
/// The inputs, with those of the first set as stacks. Those of the second are shapes, and get the count in front.
Tensors stacked_inputs(const Batch& b, uint16_t stacks, uint16_t shapes = nothing);
/// Input `i`, as one that broadcasts against stacks whose elements have that rank.
inline Tensor aligned(const Batch& b, size_t i, int rank) { return b.is_mapped(i) ? b.stacked(i, rank) : b[i]; }
/// The inputs, aligned with the one of the highest rank.
Tensors aligned_inputs(const Batch& b);

/// Zeros with the dtype and the shape of one element of input `i`, which take no memory.
Tensor blank(const Batch& b, size_t i);
/// The shape of a stack whose elements have that shape, after `ones` further sizes of 1.
Tensor stack_shape(const Batch& b, const Tensor& shape, int ones = 0);
/// A stack without the first `count` dimensions of its elements, which have size 1.
Tensor without_leading(const Tensor& stack, int count);
/// A stack as a matrix, with a row for each element.
Tensor element_rows(const Tensor& stack);
/// A stack as one element that is larger along `dim`, where the elements' entries follow each other.
Tensor merged_into(const Tensor& stack, int dim);
/// `stack` with dimension `dim` as its first. It is dense, so that views of its elements stay views.
Tensor with_batch_from(const Tensor& stack, int dim);
/// The inverse of `merged_into`, for elements whose size along `dim` is `size`.
Tensor parted(const Batch& b, const Tensor& whole, int dim, const Tensor& size);
/// The stack `normal` · weight + bias. Those that the op has are its inputs from `first` on.
Tensor scaled_and_shifted(const Batch& b, Tensor normal, size_t first, bool has_weight, bool has_bias);

/// Results that are the same for every element.
Batched shared(Tensors results);
/// The dimensions of a stack that are these of its elements.
inline DimSet in_stack(DimSet dims) { return {dims.bits << 1}; }

/// For an op that treats any leading dimensions of these inputs alike. If another is mapped, it needs a loop.
template <class Op>
Batched stacking(const Op& op, const Batch& b, uint16_t stacks = input(0), uint16_t shapes = nothing) {
  if (!maps_only(b, stacks)) return {};
  return call(op, stacked_inputs(b, stacks, shapes));
}

/// The same for an op that works along its `dim`. That of a 0-d tensor is none of a stack's.
template <class Op>
Batched along(Op op, const Batch& b, uint16_t stacks = input(0), uint16_t shapes = nothing) {
  if (b.rank(0) == 0) return {};
  ++op.dim;
  return stacking(op, b, stacks, shapes);
}

/// The same for one that works over its `dims`. To a gradient rule no dims would mean all, the batch too. So a 0-d
/// element gets a dimension of size 1 to work over.
template <class Op>
Batched over(Op op, const Batch& b) {
  if (!maps_only(b, input(0))) return {};
  const bool is_0d = b.rank(0) == 0;
  op.dims = in_stack({is_0d ? 1 : op.dims.bits});
  Tensors inputs = b.stacked(0, 1);
  for (size_t i = 1; i < b.size(); ++i) inputs.push_back(b[i]);
  Tensors stacks;
  for (const Tensor& stack : Tensors(call(op, inputs))) {
    stacks.push_back(is_0d && stack.rank() == 2 ? without_leading(stack, 1) : stack);
  }
  return stacks;
}

/// For an op whose inputs' leading dimensions broadcast.
template <class Op>
Batched broadcasting(const Op& op, const Batch& b) {
  return call(op, aligned_inputs(b));
}

/// For an op that reads only the types of these inputs.
template <class Op>
Batched by_shapes(const Op& op, const Batch& b, uint16_t inputs = input(0)) {
  if (!maps_only(b, inputs)) return {};
  Tensors blanks;
  for (size_t i = 0; i < b.size(); ++i) blanks.push_back(blank(b, i));
  return shared(call(op, blanks));
}

/// The inputs of `by_samples`.
Tensors merged_inputs(const Batch& b, uint16_t batches, uint16_t shapes);
/// Its results.
Tensors parted_results(const Batch& b, const Tensors& results);

/// For an op that treats the samples of a batch alike, where the first input is among `batches`. Elements that are
/// batches themselves are merged into one. Elements that are single samples are a batch already.
template <class Op>
Batched by_samples(const Op& op, const Batch& b, bool are_batches, uint16_t batches = input(0),
                   uint16_t shapes = nothing) {
  if (!are_batches) return stacking(op, b, batches, shapes);
  if (!maps_only(b, batches)) return {};
  return parted_results(b, call(op, merged_inputs(b, batches, shapes)));
}

}  // namespace op
}  // namespace topcell
