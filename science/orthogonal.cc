// The decompositions that give orthonormal bases: eigenvectors, QR and singular vectors.
//
// Note [Free bases]
// A matrix does not determine the basis within the space of a repeated value, nor that of the columns which complete a
// Q, a U or a V. The rules take such a basis not to turn within its space. That is exact for a loss that depends on the
// space alone, and it keeps every gradient finite.
//
// The turn between two vectors is a quotient by the gap between their values, so it is dropped if rounding could have
// made that gap. But for V f(w) Vᵀ the quotient is a divided difference of f, which is right for any gap, as long as f
// tells the two values apart. So if the loss reads the values, a turn is dropped only if its dividend is rounding too.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/products.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"
#include "science/matrices.h"

namespace topcell {
namespace linalg {

using namespace op;

namespace {

/// The largest magnitude along `dim`, untracked.
Tensor largest_along(const Tensor& x, int dim) { return tight_bound(abs(x), DimSet::of(dim, x.rank()), true); }

/// Divides by the eigenvalues or singular values of a batch. A quotient that is dropped is 0: see Note [Free bases].
class Spectrum {
 public:
  /// `pulls` is a row with the size of each vector's gradient. It is undefined if the loss does not read the values.
  Spectrum(const Tensor& values, const Tensor& pulls) : row_(unsqueeze(values, -2)), column_(unsqueeze(values, -1)) {
    const double epsilon = epsilon_of(values.dtype());
    const Tensor largest = largest_along(row_, -1);
    const Tensor count = to(size_of(values, -1), values.dtype());
    // Equal values come out of the kernels up to about 6 √n epsilons of the largest apart.
    rounding_ = largest * (sqrt(count) * (8 * epsilon));
    if (!pulls.defined()) return;
    least_divisor_ = largest * (epsilon * epsilon);
    // The loss may have spoilt the last third of its gradient's digits.
    noise_ = pulls * std::pow(epsilon, 2.0 / 3);
  }

  /// Column j over value j.
  Tensor over_values(const Tensor& x) const { return quotient(x, row_, noise_); }
  /// Element (i, j) over value j minus value i, and over their sum.
  Tensor over_gaps(const Tensor& x) const { return quotient(x, row_ - column_, noise_of_pairs()); }
  Tensor over_sums(const Tensor& x) const { return quotient(x, row_ + column_, noise_of_pairs()); }

 private:
  Tensor noise_of_pairs() const { return noise_.defined() ? noise_ + transpose(noise_) : noise_; }

  Tensor quotient(const Tensor& x, const Tensor& divisor, const Tensor& noise) const {
    const Tensor limit = noise.defined() ? where(abs(x) > noise, least_divisor_, rounding_) : rounding_;
    return x / where(abs(divisor) <= limit, std::numeric_limits<double>::infinity(), divisor);
  }

  Tensor row_;
  Tensor column_;
  Tensor rounding_;
  Tensor least_divisor_;
  Tensor noise_;
};

Tensor skew_part(const Tensor& x) { return (x - transpose(x)) * 0.5; }

/// Orthonormal columns, and their gradient.
struct Basis {
  Tensor columns;
  Tensor gradient;

  /// The first `count` columns. The others follow to stay orthogonal to those, and so pass their gradient on.
  Basis first(const Tensor& count) const {
    const Tensor kept = slice(columns, -1, 0, count);
    const Tensor overlap = matmul(transpose(slice(gradient, -1, count)), kept);
    const Tensor passed_on = matmul(slice(columns, -1, count), overlap);
    return {kept, slice(gradient, -1, 0, count) - passed_on};
  }
  /// The gradient, in the columns' own coordinates.
  Tensor within() const { return matmul(transpose(columns), gradient); }
  /// The size of each column's gradient, as a row.
  Tensor pulls() const { return largest_along(gradient, -2); }
};

/// The eigenvalues and eigenvectors, from the lower triangle.
struct Eigensystem {
  static constexpr const char* name = "eigensystem";
  static constexpr std::array keeps{result};
  static constexpr bool takes_strided = true;

  int result_count() const { return 2; }
  void infer(std::span<TensorType> types, Shaped a) const {
    require_square(a);
    types[0] = {a.dtype, batch_with(a, {a[-1]})};
    types[1] = {a.dtype, a};
  }
  void compute(std::span<Tensor> out, const Tensor& a) const {
    kernels::linalg::eigh(out[0].body().data, out[1].body().data, view_of(a));
  }
  // da = V (diag(dw) + skew(Vᵀ dV) / gaps) Vᵀ
  void gradient(GradBuilder& g) const {
    const Tensor& v = g.result(1);
    Tensor left = v * unsqueeze(g.seed(0), -2);
    if (g.is_reached(1)) {
      const Basis basis{v, g.seed(1)};
      const Spectrum spectrum(g.result(0), g.is_reached(0) ? basis.pulls() : Tensor());
      left = left + matmul(v, spectrum.over_gaps(skew_part(basis.within())));
    }
    g.give(g.input(0), matmul(left, transpose(v)));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// Only its gradient pays for the eigenvectors.
struct Eigenvalues {
  static constexpr const char* name = "eigenvalues";
  static constexpr std::array keeps{input(0)};
  static constexpr bool takes_strided = true;

  TensorType infer(Shaped a) const {
    require_square(a);
    return {a.dtype, batch_with(a, {a[-1]})};
  }
  void compute(Tensor& out, const Tensor& a) const { kernels::linalg::eigh(out.body().data, nullptr, view_of(a)); }
  void gradient(GradBuilder& g, const Tensor& dw, Value a) const {
    const Tensor v = call(Eigensystem{}, a)[1];
    g.give(a, matmul(v * unsqueeze(dw, -2), transpose(v)));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

struct FactorQr {
  static constexpr const char* name = "factor_qr";
  static constexpr std::array keeps{result};
  static constexpr bool takes_strided = true;
  bool complete = false;

  void attributes(Fields& f) { f("complete", complete); }
  int result_count() const { return 2; }
  void infer(std::span<TensorType> types, Shaped a) const {
    require_matrices(a);
    const Size inner = complete ? a[-2] : least(a[-2], a[-1]);
    types[0] = {a.dtype, batch_with(a, {a[-2], inner})};
    types[1] = {a.dtype, batch_with(a, {inner, a[-1]})};
  }
  void compute(std::span<Tensor> out, const Tensor& a) const {
    kernels::linalg::qr(view_of(out[0]), view_of(out[1]), view_of(a));
  }
  // R = [T, E], where T is square and E is empty unless the matrix is wide. With G = dQ + Q E dEᵀ,
  // da = [(G + Q S) T⁻ᵀ, Q dE], where S is the symmetric matrix that has the lower triangle of T dTᵀ - Gᵀ Q.
  void gradient(GradBuilder& g) const {
    const Tensor k = size_of(diagonal(g.result(1), 0, -2, -1), -1);
    const Basis whole{g.result(0), g.seed(0)};
    const auto [q, dq] = complete ? whole.first(k) : whole;
    const Tensor r = slice(g.result(1), -2, 0, k), dr = slice(g.seed(1), -2, 0, k);
    const Tensor t = slice(r, -1, 0, k), dt = slice(dr, -1, 0, k);
    const Tensor e = slice(r, -1, k), de = slice(dr, -1, k);

    const Tensor total = dq + matmul(q, matmul(e, transpose(de)));
    const Tensor inner = mirrored_lower(matmul(t, transpose(dt)) - matmul(transpose(total), q));
    const Tensor of_square = triangular_solution(t, transpose(total + matmul(q, inner)), {.upper = true});
    g.give(g.input(0), cat({transpose(of_square), matmul(q, de)}, -1));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

struct FactorSvd {
  static constexpr const char* name = "factor_svd";
  static constexpr std::array keeps{result};
  static constexpr bool takes_strided = true;
  bool full = false;

  void attributes(Fields& f) { f("full", full); }
  int result_count() const { return 3; }
  void infer(std::span<TensorType> types, Shaped a) const {
    require_matrices(a);
    const Size k = least(a[-2], a[-1]);
    types[0] = {a.dtype, batch_with(a, {a[-2], full ? a[-2] : k})};
    types[1] = {a.dtype, batch_with(a, {k})};
    types[2] = {a.dtype, batch_with(a, {full ? a[-1] : k, a[-1]})};
  }
  void compute(std::span<Tensor> out, const Tensor& a) const {
    kernels::linalg::svd(view_of(out[0]), out[1].body().data, view_of(out[2]), view_of(a));
  }
  // With J = Uᵀ dU and K = Vᵀ dV, da = U (diag(ds) + skew(J + K) / gaps + skew(J - K) / sums) Vᵀ, plus the parts of
  // dU S⁻¹ Vᵀ and of U S⁻¹ dVᵀ that lie outside the span of U and of V.
  void gradient(GradBuilder& g) const {
    const Tensor k = size_of(g.result(1), -1);
    const auto thin = [&](const Basis& basis) { return full ? basis.first(k) : basis; };
    const Basis u = thin({g.result(0), g.seed(0)});
    const Basis v = thin({transpose(g.result(2)), transpose(g.seed(2))});
    const Tensor by_values = u.columns * unsqueeze(g.seed(1), -2);
    if (!g.is_reached(0) && !g.is_reached(2)) return g.give(g.input(0), matmul(by_values, transpose(v.columns)));

    const Spectrum spectrum(g.result(1), g.is_reached(1) ? u.pulls() + v.pulls() : Tensor());
    const auto outside = [&](const Basis& basis, const Tensor& within) {
      const Tensor rest = basis.gradient - matmul(basis.columns, within);
      // A square basis has no outside, and the difference would be rounding error alone.
      return spectrum.over_values(where(size_of(basis.columns, -2) > k, rest, 0));
    };
    const Tensor of_u = u.within(), of_v = v.within();
    const Tensor turn = spectrum.over_gaps(skew_part(of_u + of_v)) + spectrum.over_sums(skew_part(of_u - of_v));
    const Tensor left = by_values + matmul(u.columns, turn) + outside(u, of_u);
    g.give(g.input(0), matmul(left, transpose(v.columns)) + matmul(u.columns, transpose(outside(v, of_v))));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

constexpr std::string_view qr_modes[] = {"reduced", "complete", "r"};

Tensors qr_entry(const Arguments& a) {
  const Tensor& matrix = a.tensor(0);
  const std::string_view* mode = std::ranges::find(qr_modes, a.text(1, "reduced"));
  if (mode == std::end(qr_modes)) {
    const Call scope("qr", Location{}, matrix);
    fail("the mode must be reduced, complete or r, not '{}'", a.text(1));
  }
  return result_list(qr(matrix, static_cast<QrMode>(mode - qr_modes)));
}

/// PyTorch names the triangle by a letter.
const char* triangle_letter(TriangleOptions options) { return options.upper ? "U" : "L"; }

TriangleOptions triangle_in(const Arguments& a, const char* op) {
  const std::string_view letter = a.text(1, "L");
  const Call scope(op, Location{});
  require(letter == "L" || letter == "U", "UPLO must be L or U, not '{}'", letter);
  return {letter == "U"};
}

}  // namespace

Eigh eigh(Input input, TriangleOptions options) {
  return named_results<Eigh>(public_op("eigh", input).with(triangle_letter(options)).run([&] {
    return call(Eigensystem{}, transposed_if(options.upper, input));
  }));
}

Tensor eigvalsh(Input input, TriangleOptions options) {
  return public_op("eigvalsh", input).with(triangle_letter(options)).run([&] {
    return call(Eigenvalues{}, transposed_if(options.upper, input));
  });
}

Qr qr(Input input, QrMode mode) {
  return named_results<Qr>(public_op("qr", input).with(qr_modes[static_cast<int>(mode)]).run([&] {
    const Tensors factors = call(FactorQr{mode == QrMode::complete}, *input);
    return Tensors{mode == QrMode::r ? zeros(0, {input->dtype()}) : factors[0], factors[1]};
  }));
}

Svd svd(Input input, SvdOptions options) {
  return named_results<Svd>(public_op("svd", input).with(options.full_matrices).run([&] {
    return call(FactorSvd{options.full_matrices}, *input);
  }));
}

Tensor svdvals(Input input) {
  return public_op("svdvals", input).run([&] { return call(FactorSvd{}, *input)[1]; });
}

}  // namespace linalg

OpFamily orthogonal_ops() {
  using namespace linalg;
  using A = const Arguments&;
  return {
      {{"eigh", "input, UPLO", [](A a) { return result_list(eigh(a.tensor(0), triangle_in(a, "eigh"))); }},
       {"eigvalsh", "input, UPLO", [](A a) -> Tensors { return eigvalsh(a.tensor(0), triangle_in(a, "eigvalsh")); }},
       {"qr", "input, mode", qr_entry},
       {"svd", "input, full_matrices", [](A a) { return result_list(svd(a.tensor(0), {a.flag(1, true)})); }},
       unary_entry<svdvals>("svdvals")},
      primitives<Eigensystem, Eigenvalues, FactorQr, FactorSvd>()};
}

}  // namespace topcell
