#pragma once

/// \file
/// Linear algebra. The last two dimensions of a tensor are a matrix, and the others are a batch, which broadcasts.
/// The dtype is `float32` or `float64`. An error names the first matrix of the batch that caused it.

#include <topcell/tensor.h>

#include <optional>

/// Decompositions, solvers and functions of matrices, as in `torch.linalg`.
namespace topcell::linalg {

/// What an `_ex` form gives in place of an error.
struct ResultAndInfo {
  Tensor result;  ///< It is not finite for a matrix that failed.
  Tensor info;    ///< An `int32` for each matrix: 0, or the row at which it failed, counted from 1.
};

/// For the ops that read one triangle of a matrix.
struct TriangleOptions {
  bool upper = false;  ///< Whether that is the upper one.
};

/// The lower triangular L of a positive definite `input` = L Lᵀ, or with `upper` Lᵀ. Its gradient is symmetric.
Tensor cholesky(Input input, TriangleOptions options = {});
/// The same, where a matrix that is not positive definite gives NaNs and a status.
ResultAndInfo cholesky_ex(Input input, TriangleOptions options = {});
/// The X of A X = `b`, where `factor` is what `cholesky` gives for A.
Tensor cholesky_solve(Input b, const Tensor& factor, TriangleOptions options = {});

/// For `solve_triangular`.
struct SolveTriangularOptions {
  bool upper = false;          ///< Which triangle is read.
  bool left = true;            ///< If false, it solves X A = B.
  bool unitriangular = false;  ///< Whether ones stand for the diagonal.
};

/// The X of `a` X = `b`, for a triangular `a` with no 0 on its diagonal.
Tensor solve_triangular(Input a, const Tensor& b, SolveTriangularOptions options);

/// For `solve` and `solve_ex`.
struct SolveOptions {
  bool left = true;  ///< If false, it solves X A = B.
};

/// The X of `a` X = `b`. If `b` has one dimension, or the shape of `a` without its last size, it holds vectors.
Tensor solve(Input a, const Tensor& b, SolveOptions options = {});
/// The same, where a singular matrix gives a status.
ResultAndInfo solve_ex(Input a, const Tensor& b, SolveOptions options = {});
/// The inverse. `solve` is quicker and more accurate than a product with it.
Tensor inv(Input input);
/// The same, where a singular matrix gives a status.
ResultAndInfo inv_ex(Input input);

/// A square matrix whose rows have been swapped, as L U.
struct Lu {
  Tensor lu;      ///< U, and below it L without its diagonal of ones.
  Tensor pivots;  ///< `int32`: each row in turn was swapped with this one, counted from 1.
};

/// An `Lu` with a status.
struct LuAndInfo {
  Tensor lu;      ///< As in `Lu`.
  Tensor pivots;  ///< As in `Lu`.
  Tensor info;    ///< An `int32` for each matrix: 0, or the first row whose pivot is 0, counted from 1.
};

/// Factors a square matrix, so that `lu_solve` can solve with it many times.
Lu lu_factor(Input input);
/// The same, where a singular matrix gives a status.
LuAndInfo lu_factor_ex(Input input);

/// For `lu_solve`.
struct LuSolveOptions {
  bool left = true;      ///< If false, it solves X A = B.
  bool adjoint = false;  ///< Whether Aᵀ stands for A.
};

/// The X of A X = `b`, where `lu` and `pivots` are what `lu_factor` gives for A.
Tensor lu_solve(Input lu, const Tensor& pivots, const Tensor& b, LuSolveOptions options = {});

/// The determinant. Its gradient is right for a singular matrix too.
Tensor det(Input input);

/// A determinant in a form that does not overflow.
struct SignAndLog {
  Tensor sign;       ///< 1, -1 or 0.
  Tensor logabsdet;  ///< The logarithm of its absolute value.
};

/// The determinant's sign and logarithm, which for a singular matrix are 0 and -infinity.
SignAndLog slogdet(Input input);

/// A symmetric matrix as V diag(w) Vᵀ.
struct Eigh {
  Tensor eigenvalues;   ///< w, in ascending order.
  Tensor eigenvectors;  ///< V, whose columns are orthonormal. The sign of each is arbitrary.
};

/// The eigenvalues and eigenvectors of a symmetric matrix. Its gradient is symmetric.
Eigh eigh(Input input, TriangleOptions options = {});
/// The eigenvalues alone, which is quicker.
Tensor eigvalsh(Input input, TriangleOptions options = {});

/// Which factors `qr` gives for a matrix of shape [m, n], where k is the smaller size.
enum class QrMode : uint8_t {
  reduced,   ///< [m, k] and [k, n].
  complete,  ///< [m, m] and [m, n].
  r,         ///< An empty tensor, and [k, n].
};

/// A matrix as Q R.
struct Qr {
  Tensor q;  ///< Its columns are orthonormal.
  Tensor r;  ///< It is upper triangular, and its diagonal may have either sign.
};

/// The QR decomposition. It has a gradient if the first k columns of `input` are independent.
Qr qr(Input input, QrMode mode = QrMode::reduced);

/// For `svd`.
struct SvdOptions {
  bool full_matrices = true;  ///< Whether U and Vᵀ are square. If not, they have one vector for each singular value.
};

/// A matrix as U diag(s) Vᵀ.
struct Svd {
  Tensor u;   ///< Its columns are orthonormal.
  Tensor s;   ///< The singular values, in descending order.
  Tensor vh;  ///< Vᵀ, whose rows are orthonormal.
};

/// The singular value decomposition.
Svd svd(Input input, SvdOptions options = {});
/// The singular values alone.
Tensor svdvals(Input input);

/// For `pinv`: a singular value counts as 0 if it is at most `atol`, or at most `rtol` times the largest.
struct PinvOptions {
  std::optional<double> atol = {};  ///< If left out, 0.
  std::optional<double> rtol =
      {};  ///< If left out, the larger size times the dtype's epsilon; 0 if `atol` is positive.
};

/// The pseudoinverse.
Tensor pinv(Input input, PinvOptions options = {});

/// For `lstsq`.
struct LstsqOptions {
  std::optional<double> rcond = {};  ///< The `rtol` of `pinv`.
};

/// The X of least norm among those that minimise the norm of `a` X - `b`. It takes vectors as `solve` does.
Tensor lstsq(Input a, const Tensor& b, LstsqOptions options = {});

/// The exponential of a square matrix.
Tensor matrix_exp(Input input);
/// The product of `n` copies of a square matrix, or for a negative `n` of its inverse. Each `n` is a path of its own.
Tensor matrix_power(Input input, int64_t n);

/// The norms that have no number.
enum class MatrixNorm : uint8_t {
  fro,  ///< The root of the sum of the squares.
  nuc,  ///< The sum of the singular values.
};

/// A norm of the matrices whose rows and columns are the two `dims`.
Tensor matrix_norm(Input input, MatrixNorm ord = MatrixNorm::fro, const Ints& dims = {-2, -1}, bool keepdim = false);
/// For an `ord` of 2, the largest singular value; for 1, the largest sum of a column's magnitudes; for infinity, of a
/// row's. Their negatives give the smallest.
Tensor matrix_norm(Input input, double ord, const Ints& dims = {-2, -1}, bool keepdim = false);

}  // namespace topcell::linalg
