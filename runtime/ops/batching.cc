#include "runtime/ops/batching.h"

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "runtime/ops/primitives.h"
#include "runtime/ops/sizes.h"

namespace topcell::op {

bool Batch::is_mapped(size_t i) const { return is_mapped_at(inputs_[i], level_); }

const Tensor& Batch::operator[](size_t i) const { return is_mapped(i) ? mapping_of(inputs_[i]).stack : inputs_[i]; }

Tensor Batch::stacked(size_t i, int least_rank) const {
  const int ones = std::max(least_rank - rank(i), 0);
  if (!is_mapped(i)) return expand(inputs_[i], stack_shape(*this, shape_of(inputs_[i]), ones));
  return ones == 0 ? (*this)[i] : unsqueeze_dims((*this)[i], in_stack(DimSet::all(ones)));
}

bool maps_only(const Batch& b, uint16_t inputs) {
  for (size_t i = 0; i < b.size(); ++i) {
    if (b.is_mapped(i) && !(inputs & input(i))) return false;
  }
  return true;
}

/// A transposed convolution takes an empty list for the least shape, which suits a stack too.
static bool is_given_shape(const Batch& b, size_t i, uint16_t shapes) { return shapes & input(i) && b[i].numel() != 0; }

Tensors stacked_inputs(const Batch& b, uint16_t stacks, uint16_t shapes) {
  Tensors inputs;
  for (size_t i = 0; i < b.size(); ++i) {
    if (stacks & input(i)) {
      inputs.push_back(b.stacked(i));
    } else {
      inputs.push_back(is_given_shape(b, i, shapes) ? stack_shape(b, b[i]) : b[i]);
    }
  }
  return inputs;
}

Tensors aligned_inputs(const Batch& b) {
  int rank = 0;
  for (size_t i = 0; i < b.size(); ++i) rank = std::max(rank, b.rank(i));
  Tensors inputs;
  for (size_t i = 0; i < b.size(); ++i) inputs.push_back(aligned(b, i, rank));
  return inputs;
}

Tensor blank(const Batch& b, size_t i) {
  return b.is_mapped(i) ? expanded_zeros(b[i].dtype(), sizes_between(b[i], 1, max_rank)) : b[i];
}

Tensor stack_shape(const Batch& b, const Tensor& shape, int ones) {
  PoolVector<Integer> parts(1 + ones, 1);
  parts[0] = b.count();
  parts.emplace_back(shape);
  return Sizes::joined(parts.data(), parts.size());
}

Tensor without_leading(const Tensor& stack, int count) {
  return count == 0 ? stack : squeeze_dims(stack, in_stack(DimSet::all(count)));
}

Tensor element_rows(const Tensor& stack) { return stack.rank() == 1 ? unsqueeze(stack, 1) : flatten(stack, 1); }

Tensor merged_into(const Tensor& stack, int dim) {
  return flatten(dim == 0 ? stack : movedim(stack, 0, dim), dim, dim + 1);
}

Tensor with_batch_from(const Tensor& stack, int dim) { return dim == 0 ? stack : contiguous(movedim(stack, dim, 0)); }

Tensor parted(const Batch& b, const Tensor& whole, int dim, const Tensor& size) {
  return with_batch_from(reshape(whole, sizes_around(whole, dim, stack_shape(b, size))), dim);
}

Tensor scaled_and_shifted(const Batch& b, Tensor normal, size_t first, bool has_weight, bool has_bias) {
  if (has_weight) normal = normal * aligned(b, first, b.result_rank());
  if (has_bias) normal = normal + aligned(b, b.size() - 1, b.result_rank());
  return normal;
}

Batched shared(Tensors results) {
  Batched batched(std::move(results));
  batched.is_shared = true;
  return batched;
}

Tensors merged_inputs(const Batch& b, uint16_t batches, uint16_t shapes) {
  Tensors inputs;
  for (size_t i = 0; i < b.size(); ++i) {
    if (batches & input(i)) {
      inputs.push_back(merged_into(b.stacked(i), 0));
    } else if (is_given_shape(b, i, shapes)) {
      inputs.push_back(Sizes{size_of(inputs[0], 0), slice(b[i], 0, 1)}.tensor());
    } else {
      inputs.push_back(b[i]);
    }
  }
  return inputs;
}

Tensors parted_results(const Batch& b, const Tensors& results) {
  const Tensor samples = size_of(b[0], b.is_mapped(0) ? 1 : 0);
  Tensors stacks;
  for (const Tensor& result : results) stacks.push_back(parted(b, result, 0, samples));
  return stacks;
}

}  // namespace topcell::op
