#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/geometry.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/products.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "kernels/science/distances.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/sizes.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// [..., m, k] and [..., n, k] -> [..., m, n]
TensorType distances_type(const Shaped& a, const Shaped& b, const Shaped& p) {
  require_floating(a.dtype);
  require_same(a.dtype, b.dtype, "the operands");
  require_same(a.part(0, a.rank() - 2), b.part(0, b.rank() - 2), "the batches");
  require_same(a[-1], b[-1], "the last sizes");
  require(p.rank() == 0, "p must be one number");
  Shape shape = a;
  shape[-1] = b[-2];
  return {a.dtype, shape};
}

kernels::PointPairs point_pairs(const Tensor& a, const Tensor& b, const Tensor& p) {
  const int64_t batch = shaped(a).part(0, a.rank() - 2).product().raw();
  return {a.dtype(), batch, a.size(-2), b.size(-2), a.size(-1), a.body().data, b.body().data, p.item<double>()};
}

/// The gradient of `a`.
struct PairDistancesGradient {
  static constexpr const char* name = "pair_distances_gradient";
  static constexpr std::array keeps{nothing};

  TensorType infer(Shaped dy, Shaped y, Shaped a, Shaped b, Shaped p) const {
    for (const Shaped& each : {dy, y}) {
      require_same(a.dtype, each.dtype, "the operands");
      require_same(each, distances_type(a, b, p).shape, "the shapes of a result and its gradient");
    }
    return {a.dtype, a};
  }
  void compute(Tensor& out, const Tensor& dy, const Tensor& y, const Tensor& a, const Tensor& b,
               const Tensor& p) const {
    kernels::pair_distances_gradient(point_pairs(a, b, p), out.body().data, dy.body().data, y.body().data);
  }
  void gradient(GradBuilder& /*g*/, const Tensor& /*dz*/, Value /*dy*/, Value /*y*/, Value /*a*/, Value /*b*/,
                Value /*p*/) const {}
};

/// Σ (a - b) dy / y, as a product. Its two terms may cancel, so it is worked out in float64.
Tensor euclidean_slopes(const Tensor& dy, const Tensor& y, const Tensor& a, const Tensor& b) {
  const Tensor coincide = y == 0;
  const Tensor lengths = promoted(where(coincide, 1, y), float64);
  const Tensor weights = where(coincide, 0, dy) / lengths;
  const Tensor pulls = matmul(weights, promoted(b, float64));
  return promoted(a * sum(weights, -1, true) - pulls, a.dtype());
}

/// Σ sign(a - b) (|a - b| / y)^(p - 1) dy, which holds every difference at once.
Tensor minkowski_slopes(const Tensor& dy, const Tensor& y, const Tensor& a, const Tensor& b, const Tensor& p) {
  const Tensor rows = unsqueeze(a, -2);
  const Tensor differences = rows - unsqueeze(b, -3);
  const Tensor is_flat = (differences == 0) | (p == 0);
  const Tensor lengths = where(is_flat, 1, unsqueeze(y, -1));
  const Tensor ratios = where(is_flat, 1, abs(differences)) / lengths;
  // An infinite power is a step, which has no slope.
  const Tensor steepness = pow(where(isinf(p), detach(ratios), ratios), p - 1);
  const Tensor slopes = where(is_flat, 0, sign(detach(differences)) * steepness);
  return sum(slopes * unsqueeze(dy, -1), -2);
}

struct PairDistances {
  static constexpr const char* name = "pair_distances";
  /// Whether p is 2.
  bool euclidean = false;

  void attributes(Fields& f) { f("euclidean", euclidean); }
  TensorType infer(Shaped a, Shaped b, Shaped p) const { return distances_type(a, b, p); }
  void compute(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& p) const {
    kernels::pair_distances(point_pairs(a, b, p), out.body().data);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b, Value p) const {
    const auto of_first = [&](const Tensor& seed, const Tensor& y, const Tensor& first, const Tensor& second) {
      if (!g.is_recorded()) return call(PairDistancesGradient{}, seed, y, first, second, p);
      return euclidean ? euclidean_slopes(seed, y, first, second) : minkowski_slopes(seed, y, first, second, p);
    };
    g.wrt(a, [&] { return of_first(dy, g.result(), a, b); });
    g.wrt(b, [&] { return of_first(transpose(dy), transpose(g.result()), b, a); });
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, first_two); }
};

}  // namespace
}  // namespace op

using namespace op;

Tensor cdist(Input x1, const Tensor& x2, double p) {
  return public_op("cdist", x1, x2, p).run([&] {
    require(ErrorKind::shape, x1->rank() >= 2 && x2.rank() >= 2, "the operands need at least two dimensions each");
    require(p >= 0, "p must not be negative");
    const Sizes shape{broadcast_sizes(sizes_between(x1, 0, -2), sizes_between(x2, 0, -2)), -1, -1};
    const Tensor a = expand(x1, shape);
    return call(PairDistances{p == 2}, a, expand(x2, shape), scalar(p, {float64}));
  });
}

OpFamily distance_ops() {
  return {{{"cdist", "x1, x2, p",
            [](const Arguments& a) -> Tensors { return cdist(a.tensor(0), a.tensor(1), a.real(2, 2)); }}},
          primitives<PairDistances, PairDistancesGradient>()};
}

}  // namespace topcell
