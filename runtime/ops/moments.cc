// Variances and norms. No gradient rule here squares an element, so each holds wherever its result is finite.

#include "runtime/ops/moments.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include <cmath>

#include "kernels/families/moments.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// Of ops on the distances of each line's elements from their mean, or if not `centred` from 0.
struct Distances {
  static constexpr bool takes_strided = true;
  DimSet dims;
  bool centred = false;

  void attributes(Fields& f) { f("dims", dims)("centred", centred); }
  TensorType statistic_type(const Shaped& x, const Shaped& number) const {
    require_floating(x.dtype);
    require(number.rank() == 0, "the second operand must be one number");
    return {x.dtype, reduced_shape(x, dims, true)};
  }
  void find(const Standardized& out, const Tensor& x, bool standardizes, double divisor, double eps) const {
    kernels::find_moments({dims.bits & DimSet::all(x.rank()).bits, centred, standardizes, divisor, eps,
                           view_of(out.normal), view_of(out.mean), view_of(out.variance), view_of(out.deviation)},
                          view_of(x));
  }
};

/// sum(distance²) / divisor, or its root.
struct Dispersion : Distances {
  static constexpr const char* name = "dispersion";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | input(1) | result, nothing};
  bool root = false;

  void attributes(Fields& f) { f("dims", dims)("centred", centred)("root", root); }
  TensorType infer(Shaped x, Shaped divisor) const { return statistic_type(x, divisor); }
  void compute(Tensor& out, const Tensor& x, const Tensor& divisor) const {
    const auto like = [](const Tensor& model) { return empty(model.dtype(), sizes_of(model)); };
    const Tensor unwanted = like(out);
    find({centred ? like(x) : x, root ? out : unwanted, centred ? like(out) : unwanted, root ? unwanted : out}, x,
         false, divisor.item<double>(), 0);
  }

  /// The second round removes the rounding error of the first mean.
  Tensor distances(const Tensor& x) const {
    if (!centred) return x;
    const Tensor rough = x - mean(x, dim_list(dims), true);
    return rough - mean(rough, dim_list(dims), true);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value divisor) const {
    if (!root) return g.give(x, distances(x) * (dy / divisor * 2));
    // A root of 0 has a gradient of 0.
    const Tensor is_flat = g.result() == 0;
    const Tensor length = where(is_flat, 1, g.result());
    const Tensor factor = where(is_flat, 0, dy) / divisor;
    // Two finite numbers may be infinitely far apart, but their halves are not.
    g.give(x, centred ? distances(x * 0.5) / length * (factor * 2) : x / length * factor);
  }
  Batched batch(const Batch& b) const { return over(*this, b); }
};

/// Gives the members of a `Standardized`.
struct Standardize : Distances {
  static constexpr const char* name = "standardize";
  static constexpr std::array keeps{result, nothing};

  int result_count() const { return 4; }
  void infer(std::span<TensorType> types, Shaped x, Shaped eps) const {
    std::ranges::fill(types, statistic_type(x, eps));
    types[0] = {x.dtype, x};
  }
  void compute(std::span<Tensor> out, const Tensor& x, const Tensor& eps) const {
    const int64_t length = std::max<int64_t>(x.numel() / out[1].numel(), 1);
    if (!centred) clear(out[2]);
    find({out[0], out[1], out[2], out[3]}, x, true, static_cast<double>(length), eps.item<double>());
  }
  // By an element, the deviation's slope is normal / n, the mean's 1 / n, and the variance's 2 deviation normal / n.
  void gradient(GradBuilder& g) const {
    const Tensor& normal = g.result(0);
    const Tensor& deviation = g.result(1);
    const auto shared = [&](int k) { return g.seed(k) / size_of(normal, dim_list(dims)); };
    Tensor dx = standardize_gradient(g.seed(0), normal, deviation, dims, centred);
    if (g.is_reached(1)) dx += normal * shared(1);
    if (g.is_reached(2) && centred) dx += shared(2);
    if (g.is_reached(3)) dx += normal * (shared(3) * 2 * deviation);
    g.give(g.input(0), dx);
  }
  Batched batch(const Batch& b) const { return over(*this, b); }
};

Tensor dispersion(const Tensor& x, const Dispersion& op, const Tensor& divisor, bool keepdim) {
  return dropping(op.dims, keepdim, call(op, x, divisor));
}

Tensor variance_or_root(const char* name, bool root, const Input& input, const Ints& dims, VarianceOptions options) {
  return public_op(name, input, dims).with(options.correction, options.keepdim).run([&] {
    require_floating(input->dtype());
    const Tensor freedom = maximum(to(size_of(input, dims), input->dtype()) - options.correction, 0);
    return dispersion(input, {{reduced_dims(dims, input->rank()), true}, root}, freedom, options.keepdim);
  });
}

/// `pow`, but with a gradient of 0 where `x` is 0.
Tensor flat_pow(const Tensor& x, double exponent) {
  const Tensor is_zero = x == 0;
  return where(is_zero, std::pow(0, exponent), pow(where(is_zero, 1, x), exponent));
}

/// A norm is proportional to its elements. Where their powers would leave the dtype's range, they are measured in
/// units of the one that counts most.
Tensor norm_of_any_order(const Tensor& x, double ord, const Ints& dims, bool keepdim) {
  const DimSet reduced = reduced_dims(dims, x.rank());
  const Tensor sizes = abs(x);
  const Tensor leading = tight_bound(sizes, reduced, ord > 0);
  const Tensor magnitude = abs(log(leading));
  // An order between 0 and 1 brings every element nearer to 1.
  const double safe_magnitude = ord > 0 && ord < 1 ? INFINITY : 16 / std::max(std::abs(ord), 1.0);
  const Tensor unit = where((magnitude > safe_magnitude) & isfinite(magnitude), leading, 1);
  return dropping(reduced, keepdim, flat_pow(sum(flat_pow(sizes / unit, ord), dims, true), 1 / ord) * unit);
}

template <Tensor (*Function)(Input, const Ints&, VarianceOptions)>
OpEntry variance_entry(const char* name) {
  return {name, "input, dim, correction, keepdim", [](const Arguments& a) -> Tensors {
            return Function(a.tensor(0), a.ints(1, {}), {a.real(2, 1), a.flag(3)});
          }};
}

}  // namespace

Standardized standardize(const Tensor& x, DimSet dims, bool centred, const Tensor& eps) {
  const Tensors results = call(Standardize{{dims, centred}}, x, eps);
  return {results[0], results[1], results[2], results[3]};
}

// dx = (d - mean(d) - normal · mean(d · normal)) / deviation
Tensor standardize_gradient(const Tensor& d_normal, const Tensor& normal, const Tensor& deviation, DimSet dims,
                            bool centred) {
  const Tensor count = size_of(normal, dim_list(dims));
  // Unlike a `mean`, a sum is fused with the ops before it.
  const auto line_mean = [&](const Tensor& terms) { return sum(terms, dim_list(dims), true) / count; };
  const Tensor slope = line_mean(d_normal * normal);
  const Tensor level = centred ? d_normal - line_mean(d_normal) : d_normal;
  return (level - normal * slope) / deviation;
}

}  // namespace op

using namespace op;

Tensor var(Input input, const Ints& dims, VarianceOptions options) {
  return variance_or_root("var", false, input, dims, options);
}

Tensor stddev(Input input, const Ints& dims, VarianceOptions options) {
  return variance_or_root("std", true, input, dims, options);
}

Tensor vector_norm(Input input, double ord, const Ints& dims, bool keepdim) {
  return public_op("vector_norm", input, ord, dims).with(keepdim).run([&] {
    require_floating(input->dtype());
    const DimSet reduced = reduced_dims(dims, input->rank());
    if (ord == 2) return dispersion(input, {{reduced, false}, true}, scalar(1, {input->dtype()}), keepdim);
    if (ord == 1) return sum(abs(input), dims, keepdim);
    // With `sign` in place of 0 the count is tracked, and has a gradient of zeros.
    if (ord == 0) return sum(where(*input == 0, sign(input), 1), dims, keepdim);
    if (std::isinf(ord)) return dropping(reduced, keepdim, extreme_element(abs(input), reduced, ord > 0));
    return norm_of_any_order(input, ord, dims, keepdim);
  });
}

OpFamily moment_ops() {
  return {{variance_entry<var>("var"),
           variance_entry<stddev>("std"),
           {"vector_norm", "input, ord, dim, keepdim",
            [](const Arguments& a) -> Tensors {
              return vector_norm(a.tensor(0), a.real(1, 2), a.ints(2, {}), a.flag(3));
            }}},
          primitives<Dispersion, Standardize>()};
}

}  // namespace topcell
