#include "checks.h"

namespace {

namespace linalg = tc::linalg;

TEST(Linalg, SolvesWithAPositiveDefiniteMatrix) {
  const tc::Tensor a = tc::tensor({{4.0, 2.0}, {2.0, 10.0}}), b = tc::tensor({{6.0}, {12.0}});
  const tc::Tensor upper = linalg::cholesky(a, linalg::TriangleOptions{.upper = true});
  EXPECT_TRUE(holds(upper, {2, 1, 0, 3}));
  EXPECT_TRUE(holds(linalg::cholesky_solve(b, upper, {.upper = true}), {1, 1}));
  const linalg::SolveTriangularOptions options{.upper = true, .left = true, .unitriangular = false};
  EXPECT_TRUE(holds(linalg::solve_triangular(upper, b, options), {1, 4}));
  const linalg::ResultAndInfo attempt = linalg::cholesky_ex(a);
  EXPECT_TRUE(holds(attempt.result, {2, 0, 1, 3}));
  EXPECT_TRUE(holds(attempt.info, {0}));
}

TEST(Linalg, SolvesWithAnyRegularMatrix) {
  const tc::Tensor a = tc::tensor({{1.0, 2.0}, {4.0, 4.0}}), b = tc::tensor({3.0, 8.0});
  EXPECT_TRUE(holds(linalg::solve(a, b, linalg::SolveOptions{.left = true}), {1, 1}));
  EXPECT_TRUE(holds(linalg::solve_ex(tc::ones({2, 2}), b).info, {2}));
  EXPECT_TRUE(holds(linalg::inv(a), {-1, 0.5, 1, -0.25}));
  EXPECT_TRUE(holds(linalg::inv_ex(a).info, {0}));
  const linalg::Lu factors = linalg::lu_factor(a);
  const linalg::LuSolveOptions options{.left = true, .adjoint = true};
  EXPECT_TRUE(holds(linalg::lu_solve(factors.lu, factors.pivots, tc::eye(2), options), {-1, 1, 0.5, -0.25}));
  const linalg::LuAndInfo attempt = linalg::lu_factor_ex(a);
  EXPECT_TRUE(holds(attempt.lu, {4, 4, 0.25, 1}));
  EXPECT_TRUE(holds(attempt.pivots, {2, 2}));
  EXPECT_TRUE(holds(attempt.info, {0}));
  EXPECT_TRUE(holds(linalg::det(a), {-4}));
  const linalg::SignAndLog determinant = linalg::slogdet(a);
  EXPECT_TRUE(holds(determinant.sign, {-1}));
  EXPECT_TRUE(holds(determinant.logabsdet, {std::log(4)}));
}

TEST(Linalg, GivesOrthonormalBases) {
  const tc::Tensor symmetric = tc::tensor({{2.0, 1.0}, {1.0, 2.0}}), column = tc::tensor({{3.0}, {4.0}});
  const linalg::Eigh system = linalg::eigh(symmetric);
  EXPECT_TRUE(holds(system.eigenvalues, {1, 3}));
  EXPECT_TRUE(holds(tc::square(system.eigenvectors), {0.5, 0.5, 0.5, 0.5}));
  EXPECT_TRUE(holds(linalg::eigvalsh(symmetric), {1, 3}));
  const linalg::Qr reduced = linalg::qr(column, linalg::QrMode::reduced);
  EXPECT_TRUE(holds(tc::matmul(reduced.q, reduced.r), {3, 4}));
  EXPECT_TRUE(holds(tc::abs(linalg::qr(column, linalg::QrMode::complete).r), {5, 0}));
  EXPECT_TRUE(holds(linalg::qr(column, linalg::QrMode::r).q, {}));
  const linalg::Svd thin = linalg::svd(column, linalg::SvdOptions{.full_matrices = false});
  EXPECT_TRUE(holds(tc::matmul(thin.u * thin.s, thin.vh), {3, 4}));
  EXPECT_TRUE(holds(linalg::svdvals(column), {5}));
}

TEST(Linalg, FitsByLeastSquares) {
  const tc::Tensor column = tc::tensor({{3.0}, {4.0}});
  EXPECT_TRUE(holds(linalg::pinv(column, linalg::PinvOptions{.atol = 1e-3, .rtol = 1e-3}), {0.12, 0.16}));
  EXPECT_TRUE(holds(linalg::lstsq(column, tc::tensor({7.0, 1.0}), linalg::LstsqOptions{.rcond = 1e-3}), {1}));
}

TEST(Linalg, HasFunctionsOfAMatrix) {
  const tc::Tensor shear = tc::tensor({{1.0, 2.0}, {0.0, 1.0}});
  EXPECT_TRUE(holds(linalg::matrix_exp(shear - tc::eye(2)), {1, 2, 0, 1}));
  EXPECT_TRUE(holds(linalg::matrix_power(shear, -3), {1, -6, 0, 1}));
  EXPECT_TRUE(holds(linalg::matrix_norm(shear, linalg::MatrixNorm::fro), {std::sqrt(6)}));
  EXPECT_TRUE(holds(linalg::matrix_norm(shear, linalg::MatrixNorm::nuc), {std::sqrt(8)}));
  EXPECT_TRUE(holds(linalg::matrix_norm(shear, 1), {3}));
}

}  // namespace
