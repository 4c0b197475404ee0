#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/products.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/families/product.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/tensor/storage.h"
#include "science/matrices.h"

namespace topcell {
namespace linalg {

using namespace op;

namespace {

/// x yᵀ z, for three batches of one shape. The kernel picks the order whose middle result is the smaller square, which
/// a gradient rule cannot, since it reads no size.
struct TripleProduct {
  static constexpr const char* name = "triple_product";
  static constexpr std::array<uint16_t, 3> keeps{input(1) | input(2), input(0) | input(2), input(0) | input(1)};
  static constexpr bool takes_strided = true;

  TensorType infer(Shaped x, Shaped y, Shaped z) const {
    require_matrices(x);
    for (const Shaped& other : {y, z}) {
      require_same(x.dtype, other.dtype, "the factors");
      require_same(x, other, "the shapes of the factors");
    }
    return {x.dtype, x};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& y, const Tensor& z) const {
    Layout turned(y.body());
    const int last = turned.rank - 1;
    std::swap(turned.sizes[last - 1], turned.sizes[last]);
    std::swap(turned.strides[last - 1], turned.strides[last]);
    const kernels::View yt{y.body().data, y.dtype(), turned.rank, turned.sizes, turned.strides};

    const bool is_tall = turned.sizes[last] > turned.sizes[last - 1];
    const int64_t side = turned.sizes[is_tall ? last - 1 : last];
    const Tensor square = empty({x.dtype(), batch_with(shaped(x), {side, side})});
    if (is_tall) {
      kernels::product(view_of(square), yt, view_of(z));
      kernels::product(view_of(out), view_of(x), view_of(square));
    } else {
      kernels::product(view_of(square), view_of(x), yt);
      kernels::product(view_of(out), view_of(square), view_of(z));
    }
  }
  void gradient(GradBuilder& g, const Tensor& d, Value x, Value y, Value z) const {
    g.wrt(x, [&] { return call(*this, d, z, y); });
    g.wrt(y, [&] { return call(*this, z, d, x); });
    g.wrt(z, [&] { return call(*this, y, x, d); });
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, first_three); }
};

/// Gives `inverse`, which was computed from `a` untracked, the gradient of a pseudoinverse of constant rank. A way
/// through the singular vectors would lose terms wherever singular values repeat, as those of the identity do.
struct Pseudoinverse {
  static constexpr const char* name = "pseudoinverse";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | result, nothing};

  TensorType infer(Unread /*a*/, Shaped inverse) const { return {inverse.dtype, inverse}; }
  Tensor produce(const TensorType& /*type*/, const Tensor& /*a*/, const Tensor& inverse) const {
    return alias(inverse);
  }
  // da = (I - A P) dPᵀ P Pᵀ + Pᵀ P dPᵀ (I - P A) - Pᵀ dP Pᵀ
  void gradient(GradBuilder& g, const Tensor& dp, Value a, Value /*inverse*/) const {
    const auto triple = [](const Tensor& x, const Tensor& y, const Tensor& z) {
      return call(TripleProduct{}, x, y, z);
    };
    const Tensor pt = transpose(g.result()), dpt = transpose(dp);
    const Tensor of_columns = triple(dpt, pt, pt), of_rows = triple(pt, pt, dpt);
    const Tensor outside_columns = of_columns - triple(a, pt, of_columns);
    const Tensor outside_rows = of_rows - triple(of_rows, pt, a);
    g.give(a, outside_columns + outside_rows - triple(pt, dpt, pt));
  }
  Batched batch(const Batch& b) const { return broadcasting(*this, b); }
};

/// Which of the singular values `s` of `a` do not count as 0.
Tensor significant_values(const Tensor& a, const Tensor& s, const PinvOptions& options) {
  const double atol = options.atol.value_or(0);
  const Tensor largest = slice(s, -1, 0, 1);
  if (options.rtol || atol > 0) return s > maximum(largest * options.rtol.value_or(0), std::max(atol, 0.0));
  const Tensor longer_side = to(maximum(size_of(a, -2), size_of(a, -1)), s.dtype());
  return s > largest * (longer_side * epsilon_of(s.dtype()));
}

std::optional<double> tolerance_in(const Arguments& a, size_t i) {
  return a.has(i) ? std::optional(a.real(i)) : std::nullopt;
}

}  // namespace

Tensor pinv(Input input, PinvOptions options) {
  return public_op("pinv", input).with(options.atol, options.rtol).run([&] {
    const auto [u, s, vh] = svd(input, {.full_matrices = false});
    const Tensor is_kept = unsqueeze(significant_values(input, s, options), -2);
    const Tensor kept_u = u * to(is_kept, u.dtype());
    const Tensor inverse = detach(transpose(matmul(kept_u / where(is_kept, unsqueeze(s, -2), 1), vh)));
    // A tolerance may drop more than rounding error. Then it is the part that is left whose rank is constant.
    const bool truncates = options.atol || options.rtol;
    return call(Pseudoinverse{}, truncates ? matmul(kept_u, matmul(transpose(u), input)) : *input, inverse);
  });
}

Tensor lstsq(Input a, const Tensor& b, LstsqOptions options) {
  return public_op("lstsq", a, b).with(options.rcond).run([&] {
    const Tensor inverse = pinv(a, {.rtol = options.rcond});
    if (holds_vectors(b, a)) return without_last_dim(matmul(inverse, unsqueeze(b, -1)));
    return matmul(inverse, b);
  });
}

}  // namespace linalg

OpFamily least_squares_ops() {
  using namespace linalg;
  using A = const Arguments&;
  return {{{"pinv", "input, atol, rtol",
            [](A a) -> Tensors { return pinv(a.tensor(0), {tolerance_in(a, 1), tolerance_in(a, 2)}); }},
           {"lstsq", "input, b, rcond",
            [](A a) -> Tensors { return lstsq(a.tensor(0), a.tensor(1), {tolerance_in(a, 2)}); }}},
          primitives<TripleProduct, Pseudoinverse>()};
}

}  // namespace topcell
