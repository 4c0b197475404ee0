// The exponential, the powers and the norms of a matrix.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/products.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/resizing.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include <cmath>
#include <string>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/tensor/storage.h"
#include "science/matrices.h"

namespace topcell {
namespace linalg {

using namespace op;

namespace {

struct MatrixExp {
  static constexpr const char* name = "matrix_exp";
  static constexpr std::array keeps{input(0)};
  static constexpr bool takes_strided = true;

  TensorType infer(Shaped a) const {
    require_square(a);
    return {a.dtype, a};
  }
  void compute(Tensor& out, const Tensor& a) const { kernels::linalg::matrix_exp(view_of(out), view_of(a)); }
  // It is the upper right block of the exponential of [[Aᵀ, dy], [0, Aᵀ]]. That is linear in dy, which is scaled so
  // that a large one adds no squarings.
  void gradient(GradBuilder& g, const Tensor& dy, Value a) const {
    const Tensor largest = tight_bound(abs(dy), DimSet::of({-2, -1}, dy.rank()), true);
    const Tensor scale = where(largest > 0, largest, 1);
    const Tensor at = transpose(a);
    const Tensor blocks = cat({cat({at, dy / scale}, -1), cat({expanded_zeros(a.dtype(), shape_of(a)), at}, -1)}, -2);
    const Tensor n = size_of(a, -1);
    g.give(a, narrow(narrow(call(*this, blocks), -2, 0, n), -1, n, n) * scale);
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// By squaring, for an exponent of at least 1.
Tensor positive_power(const Tensor& base, uint64_t exponent) {
  if (exponent == 1) return base;
  const Tensor even = positive_power(matmul(base, base), exponent / 2);
  return exponent % 2 == 0 ? even : matmul(even, base);
}

/// Calls `norm` with the two `dims` moved to the end.
template <class Norm>
Tensor norm_over(const Tensor& input, const Ints& dims, bool keepdim, const Norm& norm) {
  require(dims.size() == 2, "needs two dims, not {}", dims);
  require_matrix_rank(input.rank());
  require_floating(input.dtype());
  const DimSet reduced = DimSet::of(dims, input.rank());
  Ints order = dim_list({DimSet::all(input.rank()).bits & ~reduced.bits});
  for (const int64_t dim : dims) order.push_back(dim);
  const Tensor norms = norm(permute(input, order));
  return keepdim ? unsqueeze_dims(norms, reduced) : norms;
}

Tensors matrix_norm_entry(const Arguments& a) {
  const Tensor& input = a.tensor(0);
  const Ints dims = a.ints(2, {-2, -1});
  const std::string_view name = !a.has(1) || a.holds<std::string>(1) ? a.text(1, "fro") : "";
  if (name == "fro") return matrix_norm(input, MatrixNorm::fro, dims, a.flag(3));
  if (name == "nuc") return matrix_norm(input, MatrixNorm::nuc, dims, a.flag(3));
  return matrix_norm(input, a.real(1), dims, a.flag(3));
}

}  // namespace

Tensor matrix_exp(Input input) {
  return public_op("matrix_exp", input).run([&] { return call(MatrixExp{}, *input); });
}

Tensor matrix_power(Input input, int64_t n) {
  return public_op("matrix_power", input, n).run([&] {
    if (n < 0) return positive_power(inv(input), -static_cast<uint64_t>(n));
    require_matrix_rank(input->rank());
    const Tensor size = size_of(input, -1);
    const Tensor square = ending_with(input, {size, size}, Checked::input);
    // The two triangles leave zeros that have the batch's shape, and are tracked.
    if (n == 0) return triu(tril(square, -1)) + eye(size, {input->dtype()});
    return n == 1 ? clone(square) : positive_power(square, n);
  });
}

Tensor matrix_norm(Input input, MatrixNorm ord, const Ints& dims, bool keepdim) {
  const std::string_view name = ord == MatrixNorm::fro ? "fro" : "nuc";
  return public_op("matrix_norm", input, name).with(dims, keepdim).run([&] {
    return norm_over(input, dims, keepdim, [&](const Tensor& a) {
      return ord == MatrixNorm::fro ? vector_norm(a, 2, {-2, -1}) : sum(svdvals(a), -1);
    });
  });
}

Tensor matrix_norm(Input input, double ord, const Ints& dims, bool keepdim) {
  return public_op("matrix_norm", input, ord).with(dims, keepdim).run([&] {
    const double kind = std::abs(ord);
    require(kind == 1 || kind == 2 || std::isinf(kind), "the order must be 1, 2, infinity or one of their negatives");
    return norm_over(input, dims, keepdim, [&](const Tensor& a) {
      const Tensor candidates = kind == 2 ? svdvals(a) : sum(abs(a), kind == 1 ? -2 : -1);
      // The added 0 is the norm of an empty matrix.
      return ord > 0 ? amax(pad(candidates, {0, 1}), -1) : amin(candidates, -1);
    });
  });
}

}  // namespace linalg

OpFamily matrix_function_ops() {
  using namespace linalg;
  return {{unary_entry<matrix_exp>("matrix_exp"),
           {"matrix_power", "input, n",
            [](const Arguments& a) -> Tensors { return matrix_power(a.tensor(0), a.integer(1)); }},
           {"matrix_norm", "input, ord, dim, keepdim", matrix_norm_entry}},
          primitives<MatrixExp>()};
}

}  // namespace topcell
