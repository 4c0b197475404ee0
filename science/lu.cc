// The LU decomposition, and the solvers on it.

#include "science/lu.h"

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/products.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/views.h>

#include <span>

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

void require_pivot_columns(const Shaped& pivots) {
  require(pivots.dtype == int32, "the pivots must be int32, not {}", pivots.dtype);
  require(same(pivots[-1], 1), "the pivots must be columns");
}

/// P b, or with `back` Pᵀ b.
struct SwapRows {
  static constexpr const char* name = "swap_rows";
  static constexpr std::array keeps{input(0)};
  static constexpr bool takes_strided = true;
  bool back = false;

  void attributes(Fields& f) { f("back", back); }
  TensorType infer(Shaped pivots, Shaped b) const {
    require_pivot_columns(pivots);
    return broadcast_batches(pivots, b);
  }
  void compute(Tensor& out, const Tensor& pivots, const Tensor& b) const {
    require_pivots_in_range(pivots);
    kernels::linalg::swap_rows(view_of(out), view_of(pivots), view_of(b), back);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value pivots, Value b) const {
    g.give(b, call(SwapRows{!back}, pivots, dy));
  }
  Batched batch(const Batch& b) const { return broadcasting(*this, b); }
};

/// The factors, the pivots as a column, and the status.
struct FactorLu {
  static constexpr const char* name = "factor_lu";
  static constexpr std::array keeps{result};
  static constexpr bool takes_strided = true;
  bool checks = false;

  void attributes(Fields& f) { f("checks", checks); }
  int result_count() const { return 3; }
  void infer(std::span<TensorType> types, Shaped a) const {
    require_square(a);
    types[0] = {a.dtype, a};
    types[1] = {int32, batch_with(a, {a[-1], 1})};
    types[2] = {int32, batch_with(a)};
  }
  void compute(std::span<Tensor> out, const Tensor& a) const {
    kernels::linalg::lu_factor(view_of(out[0]), mutable_data<int32_t>(out[1]), view_of(a));
    kernels::linalg::find_zero_on_diagonal(mutable_data<int32_t>(out[2]), view_of(out[0]));
    if (checks) require_success(out[2], singular_fault);
  }
  // da = Pᵀ L⁻ᵀ M U⁻ᵀ, where M is Lᵀ d below the diagonal, and d Uᵀ elsewhere.
  void gradient(GradBuilder& g) const {
    const Tensor& lu = g.result(0);
    const Tensor& d = g.seed(0);
    const Tensor middle = tril(d + matmul(transpose(tril(lu, -1)), d), -1) + triu(matmul(d, transpose(triu(lu))));
    const Tensor right = transpose(triangular_solution(lu, transpose(middle), {.upper = true}));
    const Tensor both = triangular_solution(transpose(lu), right, {.upper = true, .unit = true});
    g.give(g.input(0), call(SwapRows{true}, g.result(1), both));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// `Factored::solve`
struct SolveFactored {
  static constexpr const char* name = "solve_factored";
  static constexpr std::array<uint16_t, 2> keeps{keeps_factored | result, keeps_factored};
  static constexpr bool takes_strided = true;
  bool transposed = false;

  void attributes(Fields& f) { f("transposed", transposed); }
  TensorType infer(Unread /*a*/, Shaped lu, Shaped pivots, ShapedList b) const {
    require_factors(lu, pivots);
    require(b.size() <= 1, "takes at most four inputs");
    return b.size() == 0 ? TensorType{lu.dtype, lu} : solution_type(lu, b[0]);
  }
  void compute(Tensor& out, Inputs in) const {
    require_pivots_in_range(in[2]);
    const kernels::View b = view_of(in[in.size() - 1]);
    kernels::linalg::lu_solve(view_of(out), view_of(in[1]), view_of(in[2]), in.size() > 3 ? &b : nullptr, transposed);
  }
  // For x = a⁻¹ b, db = a⁻ᵀ dx and da = -db xᵀ.
  void gradient(GradBuilder& g, const Tensor& dx) const {
    const Value a = g.input(0);
    const Tensor db = factored_inputs(g).solve(dx, !transposed);
    if (g.input_count() > 3) g.give(g.input(3), db);
    g.wrt(a, [&] {
      return transposed ? outer_products(g.result(), -db, a.rank()) : outer_products(-db, g.result(), a.rank());
    });
  }
  Batched batch(const Batch& b) const {
    const bool shares_factors = maps_only(b, input(3));
    Tensors inputs;
    for (size_t i = 0; i < b.size(); ++i) {
      inputs.push_back(i < 3 && !shares_factors ? b.stacked(i, b.result_rank()) : aligned(b, i, b.result_rank()));
    }
    return call(*this, inputs);
  }
};

/// The solution and the status.
Tensors solve_with_info(const Tensor& a, const Tensor& b, bool left, bool checks) {
  const Tensors factors = call(FactorLu{checks}, detach(a));
  const Factored system{a, factors[0], factors[1]};
  if (left && holds_vectors(b, a)) return {without_last_dim(system.solve(unsqueeze(b, -1), false)), factors[2]};
  // X A = B is Aᵀ Xᵀ = Bᵀ.
  return {transposed_if(!left, system.solve(transposed_if(!left, b), !left)), factors[2]};
}

Tensors inverse_with_info(const Tensor& a, bool checks) {
  const Tensors factors = call(FactorLu{checks}, detach(a));
  return {Factored{a, factors[0], factors[1]}.solve({}, false), factors[2]};
}

}  // namespace

void require_factors(const Shaped& lu, const Shaped& pivots) {
  require_square(lu);
  require_pivot_columns(pivots);
  require_same(pivots.part(0, pivots.rank() - 1), lu.part(0, lu.rank() - 1), "the shapes of the pivots and the rows");
}

void require_pivots_in_range(const Tensor& pivots) {
  const Tensor elements = dense(pivots);
  const int64_t rows = sizes_of(pivots)[pivots.rank() - 2];
  for (const int32_t pivot : std::span(view_of(elements).as<const int32_t>(), elements.body().numel)) {
    require(ErrorKind::index, pivot >= 1 && pivot <= rows, "a pivot must be from 1 to {}, but one is {}", rows, pivot);
  }
}

Tensor Factored::solve(const Tensor& b, bool transposed) const {
  const SolveFactored op{transposed};
  return b.defined() ? call(op, matrix, lu, pivots, b) : call(op, matrix, lu, pivots);
}

Factored factored(const Tensor& matrix) {
  const Tensors factors = call(FactorLu{}, detach(matrix));
  return {matrix, factors[0], factors[1]};
}

Factored factored_inputs(GradBuilder& g) {
  const auto kept = [&](int i) -> const Tensor& { return g.input(i); };
  return {kept(0), kept(1), kept(2)};
}

Tensor solve(Input a, const Tensor& b, SolveOptions options) {
  return public_op("solve", a, b).with(options.left).run([&] { return solve_with_info(a, b, options.left, true)[0]; });
}

ResultAndInfo solve_ex(Input a, const Tensor& b, SolveOptions options) {
  return named_results<ResultAndInfo>(
      public_op("solve_ex", a, b).with(options.left).run([&] { return solve_with_info(a, b, options.left, false); }));
}

Tensor inv(Input input) {
  return public_op("inv", input).run([&] { return inverse_with_info(input, true)[0]; });
}

ResultAndInfo inv_ex(Input input) {
  return named_results<ResultAndInfo>(public_op("inv_ex", input).run([&] { return inverse_with_info(input, false); }));
}

Lu lu_factor(Input input) {
  return named_results<Lu>(public_op("lu_factor", input).run([&]() -> Tensors {
    const Tensors factors = call(FactorLu{true}, *input);
    return {factors[0], without_last_dim(factors[1])};
  }));
}

LuAndInfo lu_factor_ex(Input input) {
  return named_results<LuAndInfo>(public_op("lu_factor_ex", input).run([&]() -> Tensors {
    const Tensors factors = call(FactorLu{}, *input);
    return {factors[0], without_last_dim(factors[1]), factors[2]};
  }));
}

Tensor lu_solve(Input lu, const Tensor& pivots, const Tensor& b, LuSolveOptions options) {
  return public_op("lu_solve", lu, pivots, b).with(options.left, options.adjoint).run([&] {
    require(ErrorKind::shape, pivots.rank() == lu->rank() - 1,
            "the pivots must have one dimension less than the factors");
    // A = Pᵀ L U, and X A = B is Aᵀ Xᵀ = Bᵀ.
    const bool transposed = options.adjoint == options.left;
    const Tensor factors = transposed_if(transposed, lu);
    const Tensor swaps = unsqueeze(pivots, -1);
    Tensor x = transposed_if(!options.left, b);
    if (!transposed) x = call(SwapRows{}, swaps, x);
    x = triangular_solution(factors, x, {.unit = !transposed}, true);
    x = triangular_solution(factors, x, {.upper = true, .unit = transposed}, true);
    if (transposed) x = call(SwapRows{true}, swaps, x);
    return transposed_if(!options.left, x);
  });
}

}  // namespace linalg

OpFamily lu_ops() {
  using namespace linalg;
  using A = const Arguments&;
  return {
      {{"solve", "A, B, left", [](A a) -> Tensors { return solve(a.tensor(0), a.tensor(1), {a.flag(2, true)}); }},
       {"solve_ex", "A, B, left",
        [](A a) { return result_list(solve_ex(a.tensor(0), a.tensor(1), {a.flag(2, true)})); }},
       unary_entry<inv>("inv"),
       {"inv_ex", "input", [](A a) { return result_list(inv_ex(a.tensor(0))); }},
       {"lu_factor", "input", [](A a) { return result_list(lu_factor(a.tensor(0))); }},
       {"lu_factor_ex", "input", [](A a) { return result_list(lu_factor_ex(a.tensor(0))); }},
       {"lu_solve", "LU, pivots, B, left, adjoint",
        [](A a) -> Tensors { return lu_solve(a.tensor(0), a.tensor(1), a.tensor(2), {a.flag(3, true), a.flag(4)}); }}},
      primitives<SwapRows, FactorLu, SolveFactored>()};
}

}  // namespace topcell
