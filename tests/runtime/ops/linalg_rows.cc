// A decomposition's reference is the matrix that its factors must give back, and a solver's is the right-hand side.

#include <cmath>
#include <limits>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

Tensor identity_for(const Tensor& a) { return eye(size_of(a, -1), {float64}); }
/// These make matrices that an op accepts out of any with elements in [-1, 1].
Tensor made_definite(const Tensor& x) { return matmul(x, transpose(x)) + identity_for(x); }
Tensor made_dominant(const Tensor& x) { return x + 6 * identity_for(x); }
/// Its largest elements are off the diagonal, so rows must be swapped.
Tensor made_regular(const Tensor& x) { return roll(made_dominant(x), 1, -2); }
Tensor made_symmetric(const Tensor& x) { return x + transpose(x); }

Tensors square_batch(Draw& d, int64_t n, int64_t m) { return d.reals({m, n, n}); }
Tensors tall_batch(Draw& d, int64_t n, int64_t m) { return d.reals({2, n, m}); }
Tensors wide_matrix(Draw& d, int64_t n, int64_t m) { return d.reals({m, n}); }
/// One matrix for a batch of right-hand sides, and the reverse.
Tensors shared_matrix(Draw& d, int64_t n, int64_t m) { return {d.reals({n, n}), d.reals({2, n, m})}; }
Tensors shared_sides(Draw& d, int64_t n, int64_t m) { return {d.reals({2, n, n}), d.reals({1, n, m})}; }

/// The row of a solver. `residual` is what is left of the equations, given the solution.
Row solver_row(const std::string& name, Tensors (*inputs)(Draw&, int64_t, int64_t),
               const std::function<Tensor(In)>& solution, const std::function<Tensor(In, const Tensor&)>& residual) {
  return {name, inputs, solution, [=](In x) {
            const Tensor solved = solution(x);
            const Tensor left = residual(x, solved);
            EXPECT_TRUE(close_to(left, zeros_like(left)));
            return solved;
          }};
}

/// The determinants of `made_regular(x)`, by elimination in the dominant matrix, which needs no pivoting.
Tensor plain_determinants(const Tensor& x) {
  const int64_t n = x.size(-1);
  return tabulate({x.size(0)}, [&](const Ints& index) {
    std::vector<double> a = doubles(made_dominant(select(x, 0, index[0])));
    double product = n > 0 && n % 2 == 0 ? -1 : 1;
    for (int64_t k = 0; k < n; ++k) {
      product *= a[k * n + k];
      for (int64_t i = k + 1; i < n; ++i) {
        for (int64_t j = k + 1; j < n; ++j) a[i * n + j] -= a[i * n + k] / a[k * n + k] * a[k * n + j];
      }
    }
    return product;
  });
}

Tensor exponential_series(const Tensor& a) {
  Tensor term = identity_for(a) + zeros_like(a), total = term;
  for (int k = 1; k < 40; ++k) total = total + (term = matmul(term, a) / k);
  return total;
}

Tensor projector_on(const Tensor& columns) { return matmul(columns, transpose(columns)); }

std::vector<Row> solver_rows() {
  std::vector<Row> rows;
  for (const bool flag : {false, true}) {
    const std::string suffix = flag ? "_turned" : "";
    const auto inputs = flag ? shared_sides : shared_matrix;
    const auto turned = [=](const Tensor& x) { return flag ? transpose(x) : x; };
    const auto residual = [=](const Tensor& a, const Tensor& solved, const Tensor& b) {
      return (flag ? matmul(solved, a) : matmul(a, solved)) - turned(b);
    };
    rows.push_back(solver_row(
        "solve" + suffix, inputs, [=](In x) { return linalg::solve(made_regular(x[0]), turned(x[1]), {!flag}); },
        [=](In x, const Tensor& solved) { return residual(made_regular(x[0]), solved, x[1]); }));
    rows.push_back(solver_row(
        "solve_triangular" + suffix, inputs,
        [=](In x) { return linalg::solve_triangular(made_dominant(x[0]), turned(x[1]), {.left = !flag}); },
        [=](In x, const Tensor& solved) { return residual(tril(made_dominant(x[0])), solved, x[1]); }));
    rows.push_back(solver_row(
        "solve_unitriangular" + suffix, inputs,
        [=](In x) { return linalg::solve_triangular(x[0], turned(x[1]), {true, !flag, true}); },
        [=](In x, const Tensor& solved) { return residual(triu(x[0], 1) + identity_for(x[0]), solved, x[1]); }));
    rows.push_back(solver_row(
        "cholesky_solve" + suffix, inputs,
        [=](In x) { return linalg::cholesky_solve(x[1], linalg::cholesky(made_definite(x[0]), {flag}), {flag}); },
        [](In x, const Tensor& solved) { return matmul(made_definite(x[0]), solved) - x[1]; }));
    for (const bool adjoint : {false, true}) {
      rows.push_back(solver_row((adjoint ? "lu_solve_adjoint" : "lu_solve") + suffix, inputs,
                                [=](In x) {
                                  const auto [lu, pivots] = linalg::lu_factor(made_regular(x[0]));
                                  return linalg::lu_solve(lu, pivots, turned(x[1]), {!flag, adjoint});
                                },
                                [=](In x, const Tensor& solved) {
                                  return residual(adjoint ? transpose(made_regular(x[0])) : made_regular(x[0]), solved,
                                                  x[1]);
                                }));
    }
  }
  return rows;
}

/// For a tall batch and for a wide matrix.
std::vector<Row> rectangle_rows() {
  std::vector<Row> rows;
  for (const auto inputs : {tall_batch, wide_matrix}) {
    const std::string suffix = inputs == tall_batch ? "_tall" : "_wide";
    rows.push_back(solver_row(
        "qr" + suffix, inputs,
        [](In x) {
          const auto [q, r] = linalg::qr(x[0]);
          return cat({q, transpose(r)}, -2);
        },
        [](In x, const Tensor& both) {
          const Tensor q = slice(both, -2, 0, x[0].size(-2)), r = transpose(slice(both, -2, x[0].size(-2)));
          return cat({flatten(matmul(q, triu(r)) - x[0]), flatten(matmul(transpose(q), q) - identity_for(q))});
        }));
    rows.push_back({"qr_complete" + suffix, inputs,
                    [](In x) -> Tensors {
                      const auto [q, r] = linalg::qr(x[0], linalg::QrMode::complete);
                      return {matmul(q, r), projector_on(slice(q, -1, size_of(x[0], -1)))};
                    },
                    [](In x) -> Tensors {
                      const Tensor inside = projector_on(linalg::qr(x[0]).q);
                      return {x[0], identity_for(inside) - inside};
                    }});
    rows.push_back(solver_row(
        "svd" + suffix, inputs,
        [](In x) {
          const auto [u, s, vh] = linalg::svd(x[0], {.full_matrices = false});
          const Tensor signs = sign(sum(u, -2, true));
          return cat({u * signs, unsqueeze(s, -2), transpose(vh) * signs}, -2);
        },
        [](In x, const Tensor& all) {
          const Tensors parts = split(all, {x[0].size(-2), 1, x[0].size(-1)}, -2);
          return matmul(parts[0] * parts[1], transpose(parts[2])) - x[0];
        }));
    rows.push_back({"svd_full" + suffix, inputs,
                    [](In x) -> Tensors {
                      const auto [u, s, vh] = linalg::svd(x[0]);
                      const Tensor k = size_of(s, -1);
                      return {projector_on(slice(u, -1, k)), projector_on(slice(transpose(vh), -1, k))};
                    },
                    [](In x) -> Tensors {
                      const Tensor left = projector_on(linalg::qr(x[0]).q);
                      const Tensor right = projector_on(linalg::qr(transpose(x[0])).q);
                      return {identity_for(left) - left, identity_for(right) - right};
                    }});
    rows.push_back(solver_row(
        "pinv" + suffix, inputs, [](In x) { return linalg::pinv(x[0]); },
        [](In x, const Tensor& p) {
          const Tensor left = matmul(x[0], p), right = matmul(p, x[0]);
          return cat({flatten(matmul(left, x[0]) - x[0]), flatten(matmul(right, p) - p),
                      flatten(left - transpose(left)), flatten(right - transpose(right))});
        }));
  }
  return rows;
}

std::vector<Row> square_rows() {
  return {solver_row(
              "cholesky", square_batch, [](In x) { return linalg::cholesky_ex(made_definite(x[0])).result; },
              [](In x, const Tensor& l) { return projector_on(tril(l)) - made_definite(x[0]) + triu(l, 1); }),
          solver_row(
              "inv", square_batch, [](In x) { return linalg::inv(made_regular(x[0])); },
              [](In x, const Tensor& inverse) { return matmul(made_regular(x[0]), inverse) - identity_for(x[0]); }),
          {"det", square_batch, [](In x) { return linalg::det(made_regular(x[0]) / 6); },
           [](In x) { return plain_determinants(x[0]) / std::pow(6, x[0].size(-1)); }},
          {"slogdet", square_batch,
           [](In x) -> Tensors {
             const auto [signs, logarithms] = linalg::slogdet(made_regular(x[0]));
             return {signs, logarithms};
           },
           [](In x) -> Tensors { return {sign(plain_determinants(x[0])), log(abs(plain_determinants(x[0])))}; }},
          {"eigh", square_batch,
           [](In x) -> Tensors {
             const auto [w, v] = linalg::eigh(made_symmetric(x[0]));
             return {w, matmul(v * unsqueeze(exp(w), -2), transpose(v))};
           },
           [](In x) -> Tensors {
             return {linalg::eigvalsh(made_symmetric(x[0])), exponential_series(made_symmetric(x[0]))};
           }},
          {"eigvalsh", square_batch, [](In x) { return linalg::eigvalsh(made_definite(x[0]), {.upper = true}); },
           [](In x) { return flip(linalg::svdvals(made_definite(x[0])), -1); }},
          {"matrix_exp", square_batch, [](In x) { return linalg::matrix_exp(x[0]); },
           [](In x) { return exponential_series(x[0]); }},
          {"matrix_power", square_batch,
           [](In x) -> Tensors {
             const Tensor a = made_regular(x[0]) / 6;
             return {linalg::matrix_power(a, 0), linalg::matrix_power(a, 1), linalg::matrix_power(a, 3),
                     linalg::matrix_power(a, -2)};
           },
           [](In x) -> Tensors {
             const Tensor a = made_regular(x[0]) / 6, squared = matmul(a, a);
             return {identity_for(a) + zeros_like(a), a, matmul(squared, a), linalg::inv(squared)};
           }}};
}

std::vector<Row> other_matrix_rows() {
  constexpr double infinite_order = std::numeric_limits<double>::infinity();
  return {solver_row(
              "lstsq", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({2, n, m}), d.reals({n})}; },
              [](In x) { return linalg::lstsq(x[0], x[1]); },
              [](In x, const Tensor& solved) {
                return matmul(transpose(x[0]), matmul(x[0], unsqueeze(solved, -1)) - unsqueeze(x[1], -1));
              }),
          {"matrix_norm", tall_batch,
           [](In x) -> Tensors {
             return {linalg::matrix_norm(x[0]), linalg::matrix_norm(x[0], linalg::MatrixNorm::nuc),
                     linalg::matrix_norm(x[0], 2), linalg::matrix_norm(x[0], -1, {2, 0}, true),
                     linalg::matrix_norm(x[0], infinite_order)};
           },
           [](In x) -> Tensors {
             const Tensor s = linalg::svdvals(x[0]);
             return {sqrt(sum(s * s, -1)), sum(s, -1), select(s, -1, 0), amin(sum(abs(x[0]), 2, true), 0, true),
                     amax(sum(abs(x[0]), -1), -1)};
           },
           1}};
}

const bool added_linalg =
    add_rows(solver_rows()) && add_rows(rectangle_rows()) && add_rows(square_rows()) && add_rows(other_matrix_rows());

}  // namespace
}  // namespace topcell::testing
