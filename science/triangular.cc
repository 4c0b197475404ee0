// Triangular systems, and Cholesky's decomposition.

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/products.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/tensor/storage.h"
#include "science/matrices.h"

namespace topcell {
namespace linalg {

using namespace op;

namespace {

void require_no_zero_on_diagonal(const Tensor& a) {
  Tensor info = empty(int32, sizes_of(a).first(a.rank() - 2));
  kernels::linalg::find_zero_on_diagonal(mutable_data<int32_t>(info), view_of(a));
  require_success(info, singular_fault);
}

/// a⁻¹ b
struct SolveTriangle {
  static constexpr const char* name = "solve_triangle";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | result, input(0)};
  static constexpr bool takes_strided = true;
  bool upper = false;
  bool unit = false;
  bool checks = false;

  void attributes(Fields& f) { f("upper", upper)("unit", unit)("checks", checks); }
  TensorType infer(Shaped a, Shaped b) const { return solution_type(a, b); }
  void compute(Tensor& out, const Tensor& a, const Tensor& b) const {
    if (checks && !unit) require_no_zero_on_diagonal(a);
    kernels::linalg::solve_triangular(view_of(out), view_of(a), view_of(b), {upper, unit});
  }
  // db = a⁻ᵀ dx, and da is the part of -db xᵀ that was read.
  void gradient(GradBuilder& g, const Tensor& dx, Value a, Value b) const {
    const Tensor db = triangular_solution(transpose(a), dx, {!upper, unit});
    g.give(b, db);
    g.wrt(a, [&] {
      const Tensor whole = outer_products(-db, g.result(), a.rank());
      return upper ? triu(whole, unit ? 1 : 0) : tril(whole, unit ? -1 : 0);
    });
  }
  Batched batch(const Batch& b) const { return broadcasting(*this, b); }
};

/// The lower factor and the status.
struct FactorCholesky {
  static constexpr const char* name = "factor_cholesky";
  static constexpr std::array keeps{result};
  static constexpr bool takes_strided = true;
  bool checks = false;

  void attributes(Fields& f) { f("checks", checks); }
  int result_count() const { return 2; }
  void infer(std::span<TensorType> types, Shaped a) const {
    require_square(a);
    types[0] = {a.dtype, a};
    types[1] = {int32, batch_with(a)};
  }
  void compute(std::span<Tensor> out, const Tensor& a) const {
    kernels::linalg::cholesky(view_of(out[0]), mutable_data<int32_t>(out[1]), view_of(a));
    if (checks) require_success(out[1], "is not positive definite: its leading minor of order {} is not positive");
  }
  // da = L⁻ᵀ S L⁻¹ / 2, where S is the symmetric matrix that has the lower triangle of Lᵀ dL.
  void gradient(GradBuilder& g) const {
    const Tensor upper = transpose(g.result());
    const Tensor half = mirrored_lower(matmul(upper, g.seed(0))) * 0.5;
    const Tensor left = triangular_solution(upper, half, {.upper = true});
    g.give(g.input(0), triangular_solution(upper, transpose(left), {.upper = true}));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

Tensors cholesky_with_info(const Tensor& a, bool upper, bool checks) {
  const Tensors lower = call(FactorCholesky{checks}, transposed_if(upper, a));
  return {transposed_if(upper, lower[0]), lower[1]};
}

}  // namespace

Tensor triangular_solution(const Tensor& a, const Tensor& b, kernels::linalg::Triangle triangle, bool checks) {
  return call(SolveTriangle{triangle.upper, triangle.unit, checks}, a, b);
}

Tensor solve_triangular(Input a, const Tensor& b, SolveTriangularOptions options) {
  return public_op("solve_triangular", a, b).with(options.upper, options.left, options.unitriangular).run([&] {
    // X A = B is Aᵀ Xᵀ = Bᵀ.
    const bool turns = !options.left;
    const Tensor matrix = transposed_if(turns, a);
    const Tensor sides = transposed_if(turns, b);
    return transposed_if(turns,
                         triangular_solution(matrix, sides, {options.upper != turns, options.unitriangular}, true));
  });
}

Tensor cholesky(Input input, TriangleOptions options) {
  return public_op("cholesky", input).with(options.upper).run([&] {
    return cholesky_with_info(input, options.upper, true)[0];
  });
}

ResultAndInfo cholesky_ex(Input input, TriangleOptions options) {
  return named_results<ResultAndInfo>(public_op("cholesky_ex", input).with(options.upper).run([&] {
    return cholesky_with_info(input, options.upper, false);
  }));
}

Tensor cholesky_solve(Input b, const Tensor& factor, TriangleOptions options) {
  return public_op("cholesky_solve", b, factor).with(options.upper).run([&] {
    const Tensor halfway = triangular_solution(transposed_if(options.upper, factor), b, {}, true);
    return triangular_solution(transposed_if(!options.upper, factor), halfway, {.upper = true});
  });
}

}  // namespace linalg

OpFamily triangular_ops() {
  using namespace linalg;
  using A = const Arguments&;
  return {{{"solve_triangular", "input, B, upper, left, unitriangular",
            [](A a) -> Tensors {
              return solve_triangular(a.tensor(0), a.tensor(1), {a.flag(2), a.flag(3, true), a.flag(4)});
            }},
           {"cholesky", "input, upper", [](A a) -> Tensors { return cholesky(a.tensor(0), {a.flag(1)}); }},
           {"cholesky_ex", "input, upper", [](A a) { return result_list(cholesky_ex(a.tensor(0), {a.flag(1)})); }},
           {"cholesky_solve", "input, input2, upper",
            [](A a) -> Tensors { return cholesky_solve(a.tensor(0), a.tensor(1), {a.flag(2)}); }}},
          primitives<SolveTriangle, FactorCholesky>()};
}

}  // namespace topcell
