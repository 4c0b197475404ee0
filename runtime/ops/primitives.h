#pragma once

// What the backward pass, the passes and other families need of the core families, beyond their public functions.

#include <topcell/detail/definition.h>

#include "kernels/families/reduce.h"

namespace topcell::op {

const detail::Definition& add_definition();
const detail::Definition& clone_definition();
const detail::Definition& hook_definition();
const detail::Definition& matmul_definition();
const detail::Definition& write_definition();

/// A gradient in the shape of its input: summed down if the input may have been broadcast, and otherwise only checked.
Tensor fit_gradient(const Tensor& gradient, const Tensor& shape, bool may_broadcast);
/// Zeros that take no memory.
Tensor expanded_zeros(DType dtype, const Sizes& shape);
/// `transpose(left) · right`, of matrices.
Tensor transposed_product(const Tensor& left, const Tensor& right);

/// `copy_from`, as an op.
void write_buffer(const Tensor& target, const Tensor& source);

/// Inserts dimensions of size 1, at these positions of the result.
Tensor unsqueeze_dims(const Tensor& input, DimSet dims);
/// Drops dimensions, which must have size 1. Unlike `squeeze` it reads no size.
Tensor squeeze_dims(const Tensor& input, DimSet dims);

/// Drops the dimensions that a reduction has kept, unless `keepdim`.
inline Tensor dropping(DimSet dims, bool keepdim, const Tensor& kept) {
  return keepdim ? kept : squeeze_dims(kept, dims);
}

/// `matmul` of floating matrices, in which a term with a factor of 0 adds nothing, whatever its other factor is.
Tensor weighed_product(const Tensor& left, const Tensor& right);
/// The sum of a floating tensor over a 0-d divisor, which is finite even where the sum alone is not.
Tensor divided_sum(const Tensor& input, DimSet dims, bool keepdim, const Tensor& divisor);
/// The largest or the smallest element of each line, in kept dimensions. NaNs share its gradient, as ties do.
Tensor extreme_element(const Tensor& input, DimSet dims, bool largest);
/// The same untracked, where a line of no elements gives the dtype's opposite limit.
Tensor tight_bound(const Tensor& input, DimSet dims, bool largest);

/// `wrap_dim` for an op that refuses a 0-d tensor.
inline int existing_dim(const Tensor& tensor, int64_t dim) {
  if (tensor.rank() == 0) fail(ErrorKind::shape, "needs a tensor with at least one dimension");
  return wrap_dim(dim, tensor.rank());
}
/// The dimensions that a reduction's argument names: all, if it is empty.
inline DimSet reduced_dims(const Ints& dims, int rank) {
  return dims.empty() ? DimSet::all(rank) : DimSet::of(dims, rank);
}
Ints dim_list(DimSet dims);
/// The dimensions of `to` that a broadcast from `from` adds or stretches.
DimSet broadcast_dims(std::span<const int64_t> to, std::span<const int64_t> from);
Shape reduced_shape(const Shaped& input, DimSet dims, bool keepdim);
/// A contiguous tensor as lines along `dim`; a 0-d one is one line of one element.
kernels::Lines lines_of(const Tensor& tensor, int dim);

}  // namespace topcell::op
