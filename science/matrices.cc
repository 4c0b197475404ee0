#include "science/matrices.h"

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/products.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/views.h>

#include <algorithm>
#include <limits>
#include <span>
#include <string>

#include "runtime/ops/primitives.h"

namespace topcell::linalg {

using namespace op;

void require_matrix_rank(int rank) {
  require(ErrorKind::shape, rank >= 2, "a matrix needs at least two dimensions, but an operand has {}", rank);
}

void require_matrices(const Shaped& a) {
  require_matrix_rank(a.rank());
  require_floating(a.dtype);
}

void require_square(const Shaped& a) {
  require_matrices(a);
  require_same(a[-2], a[-1], "the matrix must be square, so its last two sizes");
}

Shape batch_with(const Shaped& a, std::initializer_list<Size> sizes) {
  Shape shape = a.part(0, a.rank() - 2);
  for (const Size size : sizes) shape.push_back(size);
  return shape;
}

TensorType broadcast_batches(const Shaped& a, const Shaped& b) {
  require_matrices(b);
  require_same(a[-2], b[-2], "the size of the matrix and the length of each right-hand side");
  Shape shape = broadcast(batch_with(a), batch_with(b));
  shape.append(b.part(b.rank() - 2, b.rank()));
  return {b.dtype, shape};
}

TensorType solution_type(const Shaped& a, const Shaped& b) {
  require_square(a);
  require_same(a.dtype, b.dtype, "the operands");
  return broadcast_batches(a, b);
}

void require_success(const Tensor& info, std::string_view fault) {
  const detail::Body& body = info.body();
  const std::span statuses(static_cast<const int32_t*>(body.data), body.numel);
  const auto failed = std::ranges::find_if(statuses, [](int32_t status) { return status != 0; });
  if (failed == statuses.end()) return;
  if (body.rank == 0) fail(std::string("the matrix ").append(fault), *failed);
  Ints index;
  for (int dim = 0; dim < body.rank; ++dim) {
    index.push_back((failed - statuses.begin()) / body.strides[dim] % body.sizes[dim]);
  }
  fail(std::string("matrix {} of the batch ").append(fault), index, *failed);
}

Tensor transposed_if(bool wanted, const Tensor& matrices) {
  require_matrix_rank(matrices.rank());
  return wanted ? transpose(matrices) : matrices;
}

Tensor mirrored_lower(const Tensor& matrices) { return tril(matrices) + transpose(tril(matrices, -1)); }

Tensor for_each_matrix(const Tensor& numbers) { return unsqueeze_dims(numbers, {3U << numbers.rank()}); }

Tensor without_last_dim(const Tensor& columns) { return squeeze_dims(columns, DimSet::of(-1, columns.rank())); }

bool holds_vectors(const Tensor& b, const Tensor& a) {
  if (b.rank() == 1) return true;
  bool matches = b.rank() == a.rank() - 1;
  for (int dim = 0; matches && dim < b.rank(); ++dim) matches = b.size(dim) == a.size(dim);
  return matches;
}

Tensor outer_products(const Tensor& left, const Tensor& right, int rank) {
  if (rank > 2 || left.rank() == 2) return matmul(left, transpose(right));
  return transposed_product(flatten(transpose(left), 0, -2), flatten(transpose(right), 0, -2));
}

double epsilon_of(DType dtype) {
  return dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

}  // namespace topcell::linalg
