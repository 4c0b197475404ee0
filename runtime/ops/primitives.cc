// What `primitives.h` declares and no one family owns.

#include "runtime/ops/primitives.h"

namespace topcell::op {

Ints dim_list(DimSet dims) {
  Ints list;
  for (int dim = 0; dim < max_rank; ++dim) {
    if (dims.has(dim)) list.push_back(dim);
  }
  return list;
}

DimSet broadcast_dims(std::span<const int64_t> to, std::span<const int64_t> from) {
  const size_t added = to.size() - from.size();
  DimSet dims;
  for (size_t dim = 0; dim < to.size(); ++dim) {
    if (dim < added || from[dim - added] != to[dim]) dims.bits |= 1U << dim;
  }
  return dims;
}

Shape reduced_shape(const Shaped& input, DimSet dims, bool keepdim) {
  Shape shape;
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (keepdim || !dims.has(dim)) shape.push_back(dims.has(dim) ? 1 : input[dim]);
  }
  return shape;
}

kernels::Lines lines_of(const Tensor& tensor, int dim) {
  kernels::Lines lines{tensor.dtype(), 1, 1, 1};
  for (int d = 0; d < tensor.rank(); ++d) {
    const int64_t size = tensor.body().sizes[d];
    if (d < dim) {
      lines.outer *= size;
    } else if (d == dim) {
      lines.length = size;
    } else {
      lines.inner *= size;
    }
  }
  return lines;
}

}  // namespace topcell::op
