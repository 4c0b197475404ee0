#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/products.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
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

/// A constant W of rank one, for which A + W and A - W are regular if A lacks at most one of its full rank.
Tensor regularizing_shift(const Tensor& a) {
  const auto [u, s, vh] = svd(detach(a));
  const Tensor size = 2 * sum(slice(s, -1, -2), -1);
  return for_each_matrix(where(size > 0, size, 1)) * matmul(slice(u, -1, -1), slice(vh, -2, -1));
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
  // For a regular matrix it is ⟨dC, C⟩ A⁻ᵀ - C dCᵀ A⁻ᵀ, whose terms cancel near a singular one. But every derivative of
  // det is affine along a matrix of rank one, so it is also the mean of that formula at A + W and at A - W.
  void gradient(GradBuilder& g, const Tensor& dc, Value a, Value /*lu*/, Value /*pivots*/) const {
    const auto at = [&](const Tensor& matrix) {
      const Factored regular = factored(matrix);
      const Tensor c = call_on_factored(*this, regular);
      const Tensor inverse = regular.inverse_transpose();
      return sum(dc * c, {-2, -1}, true) * inverse - matmul(matmul(c, transpose(dc)), inverse);
    };
    const Tensor shift = regularizing_shift(a);
    const Tensor above = at(a + shift);
    g.give(a, (above + at(a - shift)) * 0.5);
  }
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
  return {
      {unary_entry<det>("det"), {"slogdet", "input", [](const Arguments& a) { return listed(slogdet(a.tensor(0))); }}},
      primitives<Cofactors, Determinant>()};
}

}  // namespace topcell
