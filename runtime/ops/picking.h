#pragma once

// Ways to pick elements that other families build on. An index has any rank, and its shape stands in place of `dim`.

#include <topcell/detail/definition.h>
#include <topcell/tensor.h>

namespace topcell::op {

/// `index_select`.
Tensor select_entries(const Tensor& input, int dim, const Tensor& index);
/// Whether `op` is the primitive of `select_entries` along the first dimension, as `embedding` is.
bool selects_rows(detail::Primitive op);
/// `index_add`; or, without `accumulate`, the same with the last of an entry's sources in its place.
Tensor update_entries(const Tensor& input, int dim, const Tensor& index, const Tensor& source, bool accumulate);
/// The same into a contiguous `target`, which shares no memory with the others. It is no op, and counts no write.
void write_entries(const Tensor& target, int dim, const Tensor& index, const Tensor& source, bool accumulate);

/// Row-major positions among dimensions of `sizes`, from an index for each. They broadcast, and may count from the end.
Tensor flat_positions(const Sizes& sizes, const Tensors& indices);
/// The row-major positions of the true elements of `mask`, which must have that shape.
Tensor true_positions(const Tensor& mask, const Sizes& shape);

/// The main `diagonal` of two dimensions, which must have one size.
Tensor square_diagonal(const Tensor& input, int dim1, int dim2);

}  // namespace topcell::op
