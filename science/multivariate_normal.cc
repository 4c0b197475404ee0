#include <topcell/creation.h>
#include <topcell/distributions/multivariate.h>
#include <topcell/linalg.h>

#include "science/densities.h"

namespace topcell::distributions {
namespace {

Tensor diagonals_of(const Tensor& matrices) { return diagonal(matrices, 0, -2, -1); }

/// With its rows and columns reversed, a precision P is Uᵀ U. So P = Mᵀ M for the lower triangular M that is U
/// reversed.
linalg::ResultAndInfo reversed_factor(const Tensor& precision) {
  return linalg::cholesky_ex(flip(precision, {-2, -1}), {.upper = true});
}

}  // namespace

Tensor half_log_det(const Tensor& factor) { return sum(log(diagonals_of(factor)), -1); }

Tensor squared_mahalanobis(const Tensor& factor, const Tensor& vectors) {
  const DType dtype = promote_types(factor.dtype(), vectors.dtype());
  const Tensor lower = op::promoted(factor, dtype);
  const Tensor x = op::promoted(vectors, dtype);
  if (lower.rank() > 2) return sum(square(linalg::solve_triangular(lower, unsqueeze(x, -1), {})), {-2, -1});
  // One factor solves for all the vectors at once.
  const Tensor columns = transpose(flatten(unsqueeze(x, 0), 0, -2));
  const Tensor lengths = sum(square(linalg::solve_triangular(lower, columns, {})), 0);
  return reshape(lengths, leading_sizes(shape_of(x), 1));
}

MultivariateNormal::MultivariateNormal(Input loc, const Tensor& covariance_matrix, const DistributionOptions& options)
    : MultivariateNormal(loc, covariance_matrix, Form::covariance, options) {}

MultivariateNormal MultivariateNormal::from_precision(Input loc, const Tensor& precision_matrix,
                                                      const DistributionOptions& options) {
  return {loc, precision_matrix, Form::precision, options};
}

MultivariateNormal MultivariateNormal::from_scale_tril(Input loc, const Tensor& scale_tril,
                                                       const DistributionOptions& options) {
  return {loc, scale_tril, Form::factor, options};
}

MultivariateNormal::MultivariateNormal(Input location, const Tensor& matrix, Form form,
                                       const DistributionOptions& options)
    : Distribution({.name = "MultivariateNormal", .dtype = dtype_for({*location, matrix}, options), .event_rank = 1}),
      loc(kept_parameter(*location)),
      matrix_(kept_parameter(matrix)),
      form_(form) {
  const op::Call scope(name(), location, matrix);
  op::require(loc.rank() >= 1 && matrix.rank() >= 2, "needs a vector and a matrix, or batches of them");
  const Tensor size = size_of(loc, -1);
  op::ending_with(matrix, {size, size}, op::Checked::input);
  validate(options);
}

Tensor MultivariateNormal::scale_tril() const {
  if (form_ == Form::covariance) return linalg::cholesky_ex(matrix_).result;
  const Tensor identity = eye(size_of(matrix_, -1), {matrix_.dtype()});
  if (form_ == Form::precision) {
    return linalg::solve_triangular(flip(reversed_factor(matrix_).result, {-2, -1}), identity, {});
  }
  // A solve would refuse a 0 on the diagonal, which is no error without `validate`.
  const Tensor is_singular = matrix_ == 0;
  return where(is_singular & (identity == 1), NAN, tril(matrix_));
}

Tensor MultivariateNormal::covariance_matrix() const {
  const Tensor factor = scale_tril();
  return matmul(factor, transpose(factor));
}

Tensor MultivariateNormal::batch() const {
  const Tensor of_loc = leading_sizes(shape_of(loc), 1);
  return op::broadcast_sizes(of_loc, leading_sizes(shape_of(matrix_), 2));
}

Tensor MultivariateNormal::event() const { return trailing_sizes(shape_of(loc), 1); }

Constraints MultivariateNormal::constraints() const {
  Constraints found{{"loc must be finite", all(isfinite(loc), -1)},
                    {"the matrix must be finite", all(isfinite(tril(matrix_)), {-2, -1})}};
  if (form_ == Form::covariance) {
    found.push_back({"covariance_matrix must be positive definite", linalg::cholesky_ex(matrix_).info == 0});
  } else if (form_ == Form::precision) {
    found.push_back({"precision_matrix must be positive definite", reversed_factor(matrix_).info == 0});
  } else {
    found.push_back({"scale_tril must be lower triangular", all(triu(matrix_, 1) == 0, {-2, -1})});
    found.push_back({"the diagonal of scale_tril must be positive", all(diagonals_of(matrix_) > 0, -1)});
  }
  return found;
}

Tensor MultivariateNormal::draw(const Tensor& shape, const SampleOptions& options) const {
  const Tensor rows = randn({shape, 1, event()}, {dtype(), options.generator});
  return loc + select(matmul(rows, transpose(op::promoted(scale_tril(), dtype()))), -2, 0);
}

Tensor MultivariateNormal::find_log_prob(const Tensor& value) const {
  const Tensor factor = scale_tril();
  const Tensor exponent = -0.5 * squared_mahalanobis(factor, value - loc);
  return exponent - half_log_det(factor) - log_root_two_pi * wide(size_of(loc, -1));
}

Tensor MultivariateNormal::find_mean() const { return loc; }
Tensor MultivariateNormal::find_variance() const { return sum(square(scale_tril()), -1); }

Tensor MultivariateNormal::find_entropy() const {
  return half_log_det(scale_tril()) + (0.5 + log_root_two_pi) * wide(size_of(loc, -1));
}

}  // namespace topcell::distributions
