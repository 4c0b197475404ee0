#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/products.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/tensor/storage.h"
#include "science/lu.h"
#include "science/matrices.h"

namespace topcell {
namespace linalg {

using namespace op;

namespace {

template <class Op>
auto call_on_factored(const Op& op, const Factored& a) {
  return call(op, a.matrix, a.lu, a.pivots);
}

/// Off the diagonal, element (i, j) is the product of all the singular values `s` but those two. On it, it is 0.
Tensor products_without_pairs(const Tensor& s) {
  // It is the product of all but the last two, times two ratios. Since the values descend, neither exceeds 1.
  const auto ratios_to = [&](const Tensor& at_most_one) {
    const Tensor value = sum(at_most_one, -1, true);
    return where(s > value, value / s, 1);
  };
  const Tensor of_rows = unsqueeze(ratios_to(slice(s, -1, -2, -1)), -1);
  const Tensor of_columns = unsqueeze(ratios_to(slice(s, -1, -1)), -2);
  const Tensor upper = triu(of_rows * of_columns, 1);
  return for_each_matrix(prod(slice(s, -1, 0, -2), -1)) * (upper + transpose(upper));
}

/// The derivative of the cofactors of `a` along `direction`. With A = U S Vᵀ, E = Uᵀ D V and P the products above, it
/// is det(U Vᵀ) · U (diag(P diag E) - P ∘ Eᵀ) Vᵀ. That holds at any rank, but its own derivatives do not.
Tensor cofactor_slope_by_svd(const Tensor& a, const Tensor& direction) {
  const auto [u, s, vh] = svd(to(a, float64));
  const Tensor e = matmul(matmul(transpose(u), to(direction, float64)), transpose(vh));
  const Tensor products = products_without_pairs(s);
  const Tensor on_diagonal = matmul(unsqueeze(diagonal(e, 0, -2, -1), -2), products);
  const Tensor left = u * on_diagonal - matmul(u, products * transpose(e));
  return to(for_each_matrix(slogdet(matmul(u, vh)).sign) * matmul(left, vh), a.dtype());
}

/// The gradient of the determinant of a `Factored`: det A · A⁻ᵀ, or its limit.
struct Cofactors {
  static constexpr const char* name = "cofactors";
  static constexpr std::array keeps{input(0)};
  static constexpr bool takes_strided = true;

  TensorType infer(Unread /*a*/, Shaped lu, Shaped pivots) const {
    require_factors(lu, pivots);
    return {lu.dtype, lu};
  }
  void compute(Tensor& out, const Tensor& /*a*/, const Tensor& lu, const Tensor& pivots) const {
    require_pivots_in_range(pivots);
    kernels::linalg::cofactors(view_of(out), view_of(lu), view_of(pivots));
  }
  // A Hessian is symmetric, so this is the derivative of the cofactors along dC. They are linear in each row but their
  // own, so it is a sum over the n matrices that take one row from dC. That holds to any order, at n times the cost.
  void gradient(GradBuilder& g, const Tensor& dc, Value a, Value /*lu*/, Value /*pivots*/) const {
    if (!g.is_recorded()) return g.give(a, cofactor_slope_by_svd(a, dc));
    const Tensor is_taken = unsqueeze(eye(size_of(a, -1), {boolean}), -1);
    const Tensor variants = where(is_taken, unsqueeze(dc, -3), unsqueeze(a, -3));
    g.give(a, sum(where(is_taken, 0, call_on_factored(*this, factored(variants))), -3));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, first_three); }
};

/// Of a `Factored`: its value, or its sign and the logarithm of its magnitude.
struct Determinant {
  static constexpr const char* name = "determinant";
  static constexpr std::array keeps{keeps_factored};
  static constexpr bool takes_strided = true;
  bool logarithmic = false;

  void attributes(Fields& f) { f("logarithmic", logarithmic); }
  int result_count() const { return logarithmic ? 2 : 1; }
  void infer(std::span<TensorType> types, Unread /*a*/, Shaped lu, Shaped pivots) const {
    require_factors(lu, pivots);
    for (TensorType& type : types) type = {lu.dtype, batch_with(lu)};
  }
  void compute(std::span<Tensor> out, const Tensor& /*a*/, const Tensor& lu, const Tensor& pivots) const {
    void* logarithms = logarithmic ? out[1].body().data : nullptr;
    kernels::linalg::determinant(out[0].body().data, logarithms, view_of(lu), view_of(pivots));
  }
  void gradient(GradBuilder& g) const {
    const int last = result_count() - 1;
    if (!g.is_reached(last)) return g.give(g.input(0), {});
    const Factored a = factored_inputs(g);
    const Tensor slope = logarithmic ? a.inverse_transpose() : call_on_factored(Cofactors{}, a);
    g.give(g.input(0), for_each_matrix(g.seed(last)) * slope);
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, first_three); }
};

}  // namespace

Tensor det(Input input) {
  return public_op("det", input).run([&] { return call_on_factored(Determinant{}, factored(input))[0]; });
}

SignAndLog slogdet(Input input) {
  return named_results<SignAndLog>(
      public_op("slogdet", input).run([&] { return call_on_factored(Determinant{true}, factored(input)); }));
}

}  // namespace linalg

OpFamily determinant_ops() {
  using namespace linalg;
  return {{unary_entry<det>("det"),
           {"slogdet", "input", [](const Arguments& a) { return result_list(slogdet(a.tensor(0))); }}},
          primitives<Cofactors, Determinant>()};
}

}  // namespace topcell
