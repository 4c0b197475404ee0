// What the rows of tests/runtime/ops/linalg_rows.cc leave out: large sizes, float32, bad input and degenerate matrices.

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/kernels/each_isa.h"
#include "tests/support/checked_cell.h"
#include "tests/support/derivatives.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

Tensor matrix64(const detail::Nested& rows) { return tensor(rows, {float64}); }
Tensor identity_like(const Tensor& a) { return eye(size_of(a, -1), {a.dtype()}); }
Tensor gram_of(const Tensor& a) { return matmul(transpose(a), a); }
Tensor definite_from(const Tensor& x) { return gram_of(x) / x.size(-1) + identity_like(x); }
Tensor with_spectrum(const Tensor& u, const Tensor& values, const Tensor& v) {
  return matmul(u * unsqueeze(values, -2), transpose(v));
}
Tensor random_rotation(Draw& draw, int64_t n) { return linalg::qr(draw.reals({n, n})).q; }
bool is_all_finite(const Tensor& x) { return all(isfinite(x)).item<bool>(); }

/// Every kernel's results for a positive definite matrix.
Tensors all_results(const Tensor& a) {
  const auto [w, v] = linalg::eigh(a);
  const auto [q, r] = linalg::qr(a);
  const auto [u, s, vh] = linalg::svd(a);
  return {
      linalg::cholesky(a), linalg::inv(a), linalg::slogdet(a).logabsdet, linalg::matrix_exp(a), w, v, q, r, u, s, vh};
}

/// Sizes on both sides of the panels' widths, in both dtypes.
class LinalgSize : public ::testing::TestWithParam<std::tuple<int, DType>> {
 protected:
  ::testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected) const {
    return close_to(actual, expected, dtype == float64 ? 1e-11 : 2e-4);
  }
  Tensor drawn(const Ints& shape) { return draw.reals(shape, -1, 1, dtype); }

  const int64_t n = std::get<0>(GetParam());
  const DType dtype = std::get<1>(GetParam());
  Draw draw;
};

TEST_P(LinalgSize, SolversLeaveNoResidual) {
  const Tensor a = definite_from(drawn({n, n}));
  const Tensor general = flip(a + drawn({n, n}) / n, 0);
  const Tensor l = linalg::cholesky(a);
  EXPECT_TRUE(agrees(matmul(l, transpose(l)), a));
  EXPECT_TRUE(same_bits(tril(l), l));
  EXPECT_TRUE(agrees(linalg::slogdet(a).logabsdet, 2 * sum(log(diagonal(l)))));
  EXPECT_TRUE(agrees(matmul(general, linalg::inv(general)), identity_like(a)));
  for (const int64_t sides : {1, 21, 131}) {
    const Tensor b = drawn({n, sides});
    EXPECT_TRUE(agrees(matmul(a, linalg::cholesky_solve(b, l)), b));
    EXPECT_TRUE(agrees(matmul(general, linalg::solve(general, b)), b));
    EXPECT_TRUE(agrees(matmul(linalg::solve(general, transpose(b), {.left = false}), general), transpose(b)));
  }
  const Tensor slope = slope_of([](const Tensor& x) { return linalg::det(x); })(general);
  EXPECT_TRUE(agrees(slope / linalg::det(general), transpose(linalg::inv(general))));
}

TEST_P(LinalgSize, BasesAreOrthonormalAndGiveTheMatrixBack) {
  const Tensor a = definite_from(drawn({n, n}));
  const auto [w, v] = linalg::eigh(a);
  EXPECT_TRUE(agrees(with_spectrum(v, w, v), a));
  EXPECT_TRUE(agrees(gram_of(v), identity_like(v)));
  EXPECT_TRUE(same_bits(sort(w).values, w));
  EXPECT_TRUE(same_bits(linalg::eigvalsh(a), w));
  EXPECT_TRUE(agrees(linalg::matrix_exp(-a), with_spectrum(v, exp(-w), v)));
  for (const Tensor& x : {drawn({n + 5, n}), drawn({n, n + 5})}) {
    const auto [q, r] = linalg::qr(x, linalg::QrMode::complete);
    EXPECT_TRUE(agrees(matmul(q, triu(r)), x));
    const auto [u, s, vh] = linalg::svd(x);
    EXPECT_TRUE(agrees(with_spectrum(slice(u, 1, 0, n), s, transpose(slice(vh, 0, 0, n))), x));
    EXPECT_TRUE(same_bits(sort(s, -1, {.descending = true}).values, s));
    for (const Tensor& basis : {q, u, vh}) EXPECT_TRUE(agrees(gram_of(basis), identity_like(basis)));
  }
}

TEST_P(LinalgSize, BasesOfALowRankAreOrthonormalToo) {
  const Tensor of_rank_two = gram_of(drawn({2, n}));
  for (const Tensor& a : {of_rank_two, ones_like(of_rank_two), zeros_like(of_rank_two)}) {
    const auto [w, v] = linalg::eigh(a);
    const auto [q, r] = linalg::qr(a);
    const auto [u, s, vh] = linalg::svd(a);
    for (const Tensor& basis : {v, q, u, vh}) EXPECT_TRUE(agrees(gram_of(basis), identity_like(basis)));
    EXPECT_TRUE(agrees(with_spectrum(v, w, v), a));
    EXPECT_TRUE(agrees(matmul(q, r), a));
    EXPECT_TRUE(agrees(with_spectrum(u, s, transpose(vh)), a));
    EXPECT_TRUE(agrees(matmul(matmul(a, linalg::pinv(a)), a), a));
  }
}

INSTANTIATE_TEST_SUITE_P(Panels, LinalgSize,
                         ::testing::Combine(::testing::Values(2, 16, 17, 33, 70), ::testing::Values(float32, float64)));

TEST(Linalg, BitsDependOnNeitherThreadsNorThePlaceInABatch) {
  Draw draw;
  const Tensor batch = definite_from(draw.reals({3, 35, 35}, -1, 1, float32));
  const Tensor large = definite_from(draw.reals({150, 150}, -1, 1, float32));
  const auto results = [&] { return join(all_results(batch), Tensors{linalg::inv(large), linalg::cholesky(large)}); };
  const Tensors serial = kernels::with_threads(1, results), parallel = kernels::with_threads(2, results);
  for (size_t k = 0; k < serial.size(); ++k) EXPECT_TRUE(same_bits(parallel[k], serial[k])) << k;
  const Tensors alone = all_results(select(batch, 0, 1));
  for (size_t k = 0; k < alone.size(); ++k) EXPECT_TRUE(same_bits(select(serial[k], 0, 1), alone[k])) << k;
}

TEST(Linalg, ReadsOneTriangleAlone) {
  Draw draw;
  const Tensor a = definite_from(draw.reals({40, 40}));
  const Tensor lower = tril(a) + triu(full_like(a, std::nan("")), 1), upper = transpose(lower);
  EXPECT_TRUE(same_bits(linalg::cholesky(lower), linalg::cholesky(a)));
  EXPECT_TRUE(same_bits(linalg::cholesky(upper, {.upper = true}), transpose(linalg::cholesky(a))));
  EXPECT_TRUE(same_bits(linalg::eigh(upper, {.upper = true}).eigenvectors, linalg::eigh(a).eigenvectors));
  EXPECT_TRUE(same_bits(linalg::solve_triangular(lower, a, {}), linalg::solve_triangular(tril(a), a, {})));
}

TEST(Linalg, TakesVectorsAsPyTorchDoes) {
  const Tensor a = 2 * expand(eye(2), {2, 2, 2}), b = tensor({{2.0, 4.0}, {6.0, 8.0}});
  EXPECT_TRUE(same_bits(linalg::solve(a, b), b / 2));
  EXPECT_TRUE(close_to(linalg::lstsq(a, b), b / 2, 1e-6));
  EXPECT_EQ(linalg::solve(a, ones(2)).shape(), Ints({2, 2}));
  EXPECT_EQ(linalg::solve(a, ones({2, 3})).shape(), Ints({2, 2, 3}));
}

TEST(Linalg, ExtremeMagnitudesDoNotOverflow) {
  const Tensor a = tensor({{2.0, 1.0}, {1.0, 2.0}});
  for (const double scale : {1e-30, 1e30}) {
    EXPECT_TRUE(has_digits_of(linalg::eigvalsh(a * scale), {scale, 3 * scale}));
    EXPECT_TRUE(has_digits_of(linalg::svdvals(a * scale), {3 * scale, scale}));
    EXPECT_TRUE(close_to(linalg::qr(a * scale).r / scale, linalg::qr(a).r, 1e-6));
    EXPECT_TRUE(has_digits_of(linalg::slogdet(a * scale).logabsdet, {std::log(3 * scale * scale)}));
  }
  EXPECT_TRUE(has_digits_of(linalg::det(eye(4) * tensor({1e30, 1e30, 1e-30, 1e-30})), {1}));
  const auto weighted_exp = [](double weight) {
    return [=](const Tensor& x) { return linalg::matrix_exp(x) * weight; };
  };
  EXPECT_TRUE(close_to(slope_of(weighted_exp(1e30))(a) / 1e30, slope_of(weighted_exp(1))(a), 1e-6));
}

TEST(Linalg, SmallSingularValuesAreAsAccurateAsTheMatrix) {
  Draw draw;
  const Tensor values = pow(10, -arange(20, {float64}));
  const Tensor a = with_spectrum(random_rotation(draw, 20), values, random_rotation(draw, 20));
  EXPECT_TRUE(close_to(linalg::svdvals(a), values, 1e-15));
}

TEST(LinalgInput, AnErrorNamesTheOpAndTheMatrix) {
  const Tensor singular = tensor({{1.0, 2.0}, {2.0, 4.0}});
  const Tensor batch = reshape(stack({eye(2), eye(2), eye(2), eye(2), eye(2), singular}), {2, 3, 2, 2});
  EXPECT_EQ(error_of([&] { linalg::cholesky(batch); }),
            "cholesky(float32[2, 3, 2, 2]): matrix [1, 2] of the batch is not positive definite: its leading minor of "
            "order 2 is not positive");
  EXPECT_EQ(error_of([&] { linalg::inv(singular); }),
            "inv(float32[2, 2]): the matrix is singular: pivot 2, counted from 1, is 0");
  const auto names = [](const char* op) { return AllOf(StartsWith(op), HasSubstr("[1, 2] of the batch is singular")); };
  const auto [lu, pivots, info] = linalg::lu_factor_ex(batch);
  EXPECT_THAT(error_of([&] { linalg::solve(batch, ones(2)); }), names("solve("));
  EXPECT_THAT(error_of([&] { linalg::lu_factor(batch); }), names("lu_factor("));
  EXPECT_THAT(error_of([&] { linalg::matrix_power(batch, -1); }), names("matrix_power("));
  EXPECT_THAT(error_of([&] { linalg::lu_solve(lu, pivots, eye(2)); }), names("lu_solve("));
  EXPECT_THAT(error_of([&] { linalg::solve_triangular(lu, eye(2), {.upper = true}); }), names("solve_triangular("));
  EXPECT_THAT(error_of([&] { linalg::cholesky_solve(eye(2), lu); }), names("cholesky_solve("));
}

TEST(LinalgInput, WrongShapesAndDtypesAreRefused) {
  const Tensor wide = ones({2, 3});
  EXPECT_THAT(error_of([&] { linalg::det(wide); }), HasSubstr("must be square"));
  EXPECT_THAT(error_of([&] { linalg::eigh(wide); }), HasSubstr("must be square"));
  EXPECT_THAT(error_of([&] { linalg::matrix_exp(wide); }), HasSubstr("must be square"));
  EXPECT_THAT(error_of([&] { linalg::matrix_power(wide, 0); }), HasSubstr("must end with [3, 3]"));
  EXPECT_THAT(error_of([&] { linalg::svd(ones(3)); }), HasSubstr("at least two dimensions"));
  EXPECT_THAT(error_of([&] { linalg::inv(eye(2, {int64})); }), HasSubstr("not int64"));
  EXPECT_THAT(error_of([&] { linalg::solve(eye(3), wide); }), HasSubstr("are 3 and 2"));
  EXPECT_THAT(error_of([&] { linalg::lstsq(wide, ones(3)); }), HasSubstr("are 2 and 3"));
  EXPECT_THAT(error_of([&] { linalg::solve(eye(2), eye(2, {float64})); }), HasSubstr("one dtype"));
  EXPECT_THAT(error_of([&] { linalg::matrix_norm(wide, 3); }), HasSubstr("the order must be"));
  EXPECT_THAT(error_of([&] { linalg::lu_solve(eye(2), tensor({1, 3}, {int32}), eye(2)); }), HasSubstr("from 1 to 2"));
  EXPECT_THAT(error_of([&] { linalg::lu_solve(eye(2), tensor({1, 2}), eye(2)); }), HasSubstr("must be int32"));
}

TEST(LinalgInput, AnOverrideMustGiveEveryResult) {
  const OpOverride too_few("eigh", [](const OpCall& call) { return call.original()[0]; });
  EXPECT_THAT(error_of([] { linalg::eigh(eye(2)); }), HasSubstr("must give 2 tensors"));
}

TEST(LinalgInput, AStatusLetsASamplerRejectOneMatrixOfABatch) {
  const Tensor batch = stack({4 * eye(40), eye(40) * (arange(40) != 35), eye(40) * std::nan("")});
  const auto [factor, info] = linalg::cholesky_ex(batch);
  EXPECT_THAT(doubles(info), ElementsAre(0, 36, 1));
  EXPECT_TRUE(same_bits(select(factor, 0, 0), 2 * eye(40)));
  EXPECT_TRUE(all(isnan(slice(factor, 0, 1))).item<bool>());
  EXPECT_THAT(doubles(linalg::inv_ex(batch).info), ElementsAre(0, 36, 0));
  EXPECT_THAT(doubles(linalg::solve_ex(batch, ones(40)).info), ElementsAre(0, 36, 0));

  const Tensor slope = slope_of([](const Tensor& a) {
    const auto [l, status] = linalg::cholesky_ex(a);
    return where(status == 0, sum(linalg::cholesky_solve(ones({40, 1}), l), {1, 2}), 0);
  })(batch);
  EXPECT_TRUE(close_to(select(slope, 0, 0), full({40, 40}, -1.0 / 16)));
}

TEST(LinalgInput, AnElementThatIsNotFiniteSpoilsOnlyItsOwnMatrix) {
  for (const double bad : {std::nan(""), std::numeric_limits<double>::infinity()}) {
    const Tensor a = stack({eye(2), tensor({{1.0, bad}, {bad, 1.0}})});
    for (const Tensor& result :
         {linalg::eigh(a).eigenvectors, linalg::eigvalsh(a), linalg::svdvals(a), linalg::qr(a).r, linalg::pinv(a),
          linalg::matrix_exp(a), linalg::det(a), linalg::cholesky_ex(a).result}) {
      EXPECT_TRUE(is_all_finite(select(result, 0, 0)));
      EXPECT_FALSE(any(isfinite(select(result, 0, 1))).item<bool>());
    }
  }
}

TEST(LinalgGradient, OfADeterminantIsRightAtASingularMatrix) {
  const OfTensor det = [](const Tensor& a) { return linalg::det(a); };
  EXPECT_TRUE(close_to(slope_of(det)(matrix64({{1, 2}, {2, 4}})), matrix64({{4, -2}, {-2, 1}})));
  EXPECT_TRUE(close_to(slope_of(det)(matrix64({{0, 1}, {0, 0}})), matrix64({{0, 0}, {-1, 0}})));
  EXPECT_TRUE(close_to(slope_of(det)(ones({3, 3}, {float64})), zeros({3, 3})));
  const Tensor singular = matrix64({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}});
  EXPECT_TRUE(gradcheck([&](const Tensors& x) { return slope_of(det, true)(x[0]); }, singular));
  const Tensor weights = matrix64({{1, -2, 0}, {3, 1, 1}, {0, 2, -1}});
  const OfTensor weighted_slope = [&](const Tensor& a) { return slope_of(det, true)(a) * weights; };
  EXPECT_TRUE(gradcheck([&](const Tensors& x) { return slope_of(weighted_slope, true)(x[0]); }, singular));
}

TEST(LinalgGradient, OfADeterminantIsRightToTheFourthOrderAtAnyRank) {
  Draw draw;
  const Tensor weights = draw.reals({4, 4});
  const auto along_weights = [&](const OfTensor& function, bool recorded) -> OfTensor {
    return [=](const Tensor& a) { return slope_of(function, recorded)(a) * weights; };
  };
  Tensors of_each_rank{eye(4, {float64}) * matrix64({0, 2, 0, -3}), ones({4, 4}, {float64})};
  for (const int64_t rank : {0, 1, 2, 3, 4})
    of_each_rank.push_back(matmul(draw.reals({4, rank}), draw.reals({rank, 4})));
  const Tensor a = stack(of_each_rank);
  OfTensor lower = along_weights([](const Tensor& x) { return linalg::det(x); }, true);
  for (const int order : {2, 3, 4}) {
    // The determinant has degree 4, so this difference is exact.
    const auto rise = [&](double step) { return sum(lower(a + step * weights) - lower(a - step * weights), {1, 2}); };
    const Tensor expected = (8 * rise(1) - rise(2)) / 12;
    for (const bool recorded : {false, true}) {
      EXPECT_TRUE(close_to(sum(along_weights(lower, recorded)(a), {1, 2}), expected)) << order;
    }
    EXPECT_TRUE(close_to(slope_of(lower)(a), slope_of(lower, true)(a))) << order;
    lower = along_weights(lower, true);
  }
}

TEST(LinalgGradient, OfASquareRootIsRightWhereSmallValuesAreClose) {
  Draw draw;
  const Tensor v = random_rotation(draw, 5), weights = definite_from(draw.reals({5, 5}));
  const Tensor a = to(with_spectrum(v, matrix64({1, 0.5, 5e-6, 4e-6, 3e-6}), v), float32);
  const OfTensor by_eigh = [&](const Tensor& x) {
    const auto [w, vectors] = linalg::eigh(x);
    return with_spectrum(vectors, sqrt(w), vectors) * weights;
  };
  const OfTensor by_svd = [&](const Tensor& x) {
    const auto [u, s, vh] = linalg::svd(x);
    return with_spectrum(u, sqrt(s), transpose(vh)) * weights;
  };
  for (const OfTensor& root : {by_eigh, by_svd}) {
    const Tensor expected = slope_of(root)(to(a, float64));
    // In float32 the small eigenvalues themselves have two digits.
    EXPECT_LT((linalg::matrix_norm(slope_of(root)(a) - expected) / linalg::matrix_norm(expected)).item<double>(), 0.02);
  }
}

TEST(LinalgGradient, OfAnIteratedSquareRootIsRightAtTheIdentity) {
  const Tensor weights = matrix64({{1, 2}, {3, 4}});
  const OfTensor weighted_root = [&](const Tensor& a) {
    Tensor root = a, inverse_root = identity_like(a);
    for (int step = 0; step < 20; ++step) {
      const Tensor next = (root + linalg::inv(inverse_root)) / 2;
      inverse_root = (inverse_root + linalg::inv(root)) / 2;
      root = next;
    }
    return root * weights;
  };
  EXPECT_TRUE(close_to(slope_of(weighted_root)(identity_like(weights)), weights / 2));
}

TEST(LinalgGradient, IsRightAtRepeatedEigenvaluesForALossOfTheirSpace) {
  Draw draw;
  for (const int64_t n : {3, 8, 40}) {
    // All but the last eigenvalue are 1, up to rounding.
    const Tensor v = random_rotation(draw, n), last = slice(v, 1, -1), weights = definite_from(draw.reals({n, n}));
    const Tensor outside = matmul(last, transpose(last)), inside = identity_like(v) - outside;
    const OfTensor loss = [&](const Tensor& a) {
      const auto [w, vectors] = linalg::eigh(a);
      return sum(gram_of(transpose(slice(vectors, 1, 0, -1))) * weights) + sum(square(w));
    };
    const Tensor a = inside + 3 * outside, coupling = matmul(matmul(inside, weights), outside);
    const Tensor expected = 2 * a - (coupling + transpose(coupling)) / 2;
    EXPECT_TRUE(close_to(slope_of(loss)(a), expected));
    EXPECT_TRUE(close_to(slope_of(loss)(to(a, float32)), expected, 1e-4));
    EXPECT_TRUE(is_all_finite(curvature_of(loss)(a)));
  }
}

TEST(LinalgGradient, RoundingDoesNotSplitARepeatedEigenvalue) {
  Draw draw;
  const Tensor v = linalg::qr(draw.reals({1000, 4, 4}, -1, 1, float32)).q, weights = draw.reals({4, 4}, -1, 1, float32);
  const OfTensor constant_loss = [&](const Tensor& a) {
    return gram_of(transpose(linalg::eigh(a).eigenvectors)) * weights;
  };
  const OfTensor with_trace = [&](const Tensor& a) {
    const auto [w, vectors] = linalg::eigh(a);
    return sum(gram_of(transpose(vectors)) * weights) + sum(w);
  };
  const Tensor a = with_spectrum(v, tensor({1.0, 1.0, 1.0, 0.3}), v);
  EXPECT_TRUE(close_to(slope_of(constant_loss)(a), zeros_like(a), 1e-5));
  EXPECT_TRUE(close_to(slope_of(with_trace)(a) - eye(4), zeros_like(a), 1e-5));
}

TEST(LinalgGradient, IsRightAtRepeatedSingularValuesForALossOfTheirSpaces) {
  const auto polar_factor = [](const Tensors& x) {
    const auto [u, s, vh] = linalg::svd(x[0], {.full_matrices = false});
    return matmul(u, vh);
  };
  Draw draw;
  const Tensor rotation = random_rotation(draw, 4);
  for (const Tensor& a : {eye(3, {float64}), clone(slice(rotation, 1, 1)), clone(slice(rotation, 0, 1))}) {
    EXPECT_TRUE(gradcheck(polar_factor, a));
    const OfTensor inverse = [](const Tensor& x) { return sin(linalg::pinv(x)); };
    EXPECT_TRUE(gradcheck(inverse, a));
    EXPECT_TRUE(gradcheck(slope_of(inverse, true), a));
    EXPECT_TRUE(gradcheck([](const Tensors& x) { return linalg::matrix_norm(x[0], linalg::MatrixNorm::nuc); }, a));
  }
  for (const Tensor& a : {zeros({3, 2}), ones({3, 4})}) {
    EXPECT_TRUE(is_all_finite(slope_of([&](const Tensor& x) { return polar_factor(x); })(a)));
  }
}

TEST(LinalgGradient, OfAPseudoinverseIsRightAtALowRankAndWithATolerance) {
  Draw draw;
  const Tensors factors{draw.reals({4, 2}), draw.reals({2, 3})};
  EXPECT_TRUE(gradcheck([](const Tensors& x) { return linalg::pinv(matmul(x[0], x[1])); }, factors));
  const Tensor a = with_spectrum(random_rotation(draw, 3), matrix64({2, 2, 0.5}), random_rotation(draw, 3));
  EXPECT_TRUE(close_to(linalg::svdvals(linalg::pinv(a, {.atol = 1})), matrix64({0.5, 0.5, 0})));
  EXPECT_TRUE(gradcheck([](const Tensors& x) { return linalg::pinv(x[0], {.rtol = 0.5}); }, a));
}

Tensor gaussian_loss(const Tensor& x, const Tensor& noise) {
  const Tensor covariance = matmul(x, transpose(x)) + noise * eye(size_of(x, 0), {float64});
  const Tensor whitened = linalg::solve_triangular(linalg::cholesky(covariance), x, {});
  return sum(square(whitened)) + linalg::slogdet(covariance).logabsdet +
         sum(square(linalg::eigh(covariance).eigenvalues));
}

TEST(LinalgGraphs, OneGraphServesEverySizeInACellUnderJitAndInACheckpoint) {
  CheckedCell cell;
  const Tensor noise = parameter(scalar(0.5, {float64}));
  const auto jitted = jit(gaussian_loss);
  for (const int64_t n : {3, 5, 4, 20, 1}) {
    const Tensor x = cell.draw.reals({n, 2});
    const Outcome outcome = cell.step(x, noise, [&] { return gaussian_loss(x, noise); });
    EXPECT_TRUE(outcome == Outcome::reused || n == 3 || n == 5) << n;
    const Tensor expected = cell.gradients[0];
    EXPECT_TRUE(same_bits(slope_of([&](const Tensor& s) { return jitted(x, s); })(detach(noise)), expected));
    const OfTensor recomputed = [&](const Tensor& s) {
      return checkpoint([&](const Tensor& own) { return gaussian_loss(x, own); }, s);
    };
    EXPECT_TRUE(same_bits(slope_of(recomputed)(detach(noise)), expected));
  }
  const Tensor x = cell.draw.reals({4, 2});
  EXPECT_THAT(error_of([&] { jitted(x, scalar(-1, {float64})); }), HasSubstr("not positive definite"));
}

}  // namespace
}  // namespace topcell::testing
