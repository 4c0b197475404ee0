#pragma once

// What the ops of `topcell/linalg.h` share.

#include <topcell/linalg.h>
#include <topcell/op.h>

#include <initializer_list>
#include <string_view>
#include <utility>

#include "kernels/science/linalg.h"

namespace topcell::linalg {

void require_matrix_rank(int rank);
/// Fails unless it is a batch of floating matrices.
void require_matrices(const op::Shaped& a);
/// The same for square ones.
void require_square(const op::Shaped& a);
/// The leading dimensions of a batch of matrices, followed by `sizes`.
op::Shape batch_with(const op::Shaped& a, std::initializer_list<op::Size> sizes = {});
/// The type of a result that has the matrices of `b`, and the batches of both.
op::TensorType broadcast_batches(const op::Shaped& a, const op::Shaped& b);
/// The type of a⁻¹ b.
op::TensorType solution_type(const op::Shaped& a, const op::Shaped& b);

/// Fails for the first status that is not 0, naming its matrix. `fault` has a `{}` for the status.
void require_success(const Tensor& info, std::string_view fault);
inline constexpr std::string_view singular_fault = "is singular: pivot {}, counted from 1, is 0";

/// The matrices, transposed if that is `wanted`.
Tensor transposed_if(bool wanted, const Tensor& matrices);
/// The symmetric matrices that have these lower triangles.
Tensor mirrored_lower(const Tensor& matrices);
/// A number for each matrix, shaped to broadcast to it.
Tensor for_each_matrix(const Tensor& numbers);
/// Drops a last dimension of size 1.
Tensor without_last_dim(const Tensor& columns);
/// Whether `b` holds vectors and not matrices, by PyTorch's rule. If `b` has one dimension less than a batch `a`, this
/// reads sizes, since they decide the rank of the solution.
bool holds_vectors(const Tensor& b, const Tensor& a);
/// `left` · `right`ᵀ, as the gradient of a tensor of that rank. A lone matrix gets the batch's sum from one product.
Tensor outer_products(const Tensor& left, const Tensor& right, int rank);
/// The distance from 1 to the next number.
double epsilon_of(DType dtype);

/// a⁻¹ b. A 0 on the diagonal is an error if it `checks`, and otherwise gives infinities, as a gradient should.
Tensor triangular_solution(const Tensor& a, const Tensor& b, kernels::linalg::Triangle triangle, bool checks = false);

/// The results of an op, which an override may have given, as the struct of tensors that its function returns.
template <class Result>
Result named_results(const Tensors& results) {
  constexpr size_t count = sizeof(Result) / sizeof(Tensor);
  op::require(results.size() == count, "an override must give {} tensors for this op, but gave {}", count, results);
  return
      [&]<size_t... k>(std::index_sequence<k...>) { return Result{results[k]...}; }(std::make_index_sequence<count>());
}

/// The reverse, for the table of ops.
template <class Result>
Tensors result_list(const Result& results) {
  if constexpr (sizeof(Result) == 2 * sizeof(Tensor)) {
    const auto& [first, second] = results;
    return {first, second};
  } else {
    const auto& [first, second, third] = results;
    return {first, second, third};
  }
}

}  // namespace topcell::linalg
