// Creation whose sizes may be symbols: each calls a primitive, which a tracer sees and a tape does not.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/views.h>
#include <topcell/scopes.h>

#include <cmath>

#include "runtime/ops/creation.h"
#include "runtime/ops/elementwise.h"
#include "runtime/overrides.h"
#include "runtime/storage.h"

namespace topcell {
namespace op {
namespace {

constexpr std::string_view step_rule = "the step must lead from the start towards the end";

/// Takes (start, end, step).
struct Arange {
  static constexpr const char* name = "arange";
  static constexpr bool differentiable = false;

  TensorType infer(Values bounds) const {
    require(bounds.count() == 3, "each bound or size must be one number");
    const Size span = bounds[1] - bounds[0];
    const Size step = bounds[2];
    require((step > 0 && span >= 0) || (step < 0 && span <= 0), step_rule);
    return {int64, {ceil_div(span, step)}};
  }
  void compute(Tensor& out, const Tensor& bounds) const {
    const int64_t start = bounds.data<int64_t>()[0];
    const int64_t step = bounds.data<int64_t>()[2];
    int64_t* y = mutable_data<int64_t>(out);
    for (int64_t i = 0, count = out.numel(); i < count; ++i) y[i] = start + i * step;
  }
};

/// From `start`, in steps of `next`; or, if `closed`, evenly up to `next`, with each half counted from its own end.
struct Linspace {
  static constexpr const char* name = "linspace";
  static constexpr bool differentiable = false;
  bool closed = false;

  void attributes(Fields& f) { f("closed", closed); }
  TensorType infer(Values count, Shaped start, Shaped next) const {
    require(start.rank() == 0 && next.rank() == 0, "the ends must be 0-d");
    require(count.count() == 1, "steps must be one number");
    require(count[0] >= 0, "the number of steps must not be negative");
    return {float64, {count[0]}};
  }
  void compute(Tensor& out, const Tensor& /*count*/, const Tensor& start, const Tensor& next) const {
    const int64_t count = out.numel();
    const auto first = start.item<double>();
    const auto last = next.item<double>();
    const double step = closed ? (last - first) / std::max<int64_t>(count - 1, 1) : last;
    const int64_t half = closed && count > 1 ? count / 2 : count;
    double* y = mutable_data<double>(out);
    for (int64_t i = 0; i < count; ++i) y[i] = i < half ? first + i * step : last - (count - 1 - i) * step;
  }
};

bool is_real(const Operand& operand) {
  if (operand.tensor() && operand.tensor()->rank() != 0) fail("a bound must be 0-d, not {}", operand);
  return is_floating(operand.tensor() ? operand.tensor()->dtype() : operand.number().dtype());
}

Integer integer_of(const Operand& operand) {
  return operand.tensor() ? Integer(*operand.tensor()) : Integer(operand.number().as<int64_t>());
}

double real_of(const Operand& operand) {
  return operand.tensor() ? operand.tensor()->item<double>() : operand.number().as<double>();
}

Tensor real_arange(double start, double end, double step) {
  if (!std::isfinite(start) || !std::isfinite(end)) fail("the bounds must be finite");
  if (!(step > 0 && end >= start) && !(step < 0 && end <= start)) fail(step_rule);
  const Scalar count = std::ceil((end - start) / step);
  return call(Linspace{}, scalar(count, {int64}), scalar(start, {float64}), scalar(step, {float64}));
}

}  // namespace
}  // namespace op

using namespace op;

Tensor arange(Operand end, TensorOptions options) {
  const Call scope("arange", end);
  if (is_overridden(scope)) return redirect(scope, 0, end, 1, options.dtype);
  return arange(0, end, 1, options);
}

Tensor arange(Operand start, Operand end, TensorOptions options) {
  const Call scope("arange", start, end);
  if (is_overridden(scope)) return redirect(scope, start, end, 1, options.dtype);
  return arange(start, end, 1, options);
}

Tensor arange(Operand start, Operand end, Operand step, TensorOptions options) {
  const Call scope("arange", start, end, step);
  if (is_overridden(scope)) return redirect(scope, start, end, step, options.dtype);
  const Pause pause;
  if (std::ranges::count_if(std::array{start, end, step}, is_real) != 0) {
    return promoted(real_arange(real_of(start), real_of(end), real_of(step)), options.dtype.value_or(float32));
  }
  const Sizes bounds{integer_of(start), integer_of(end), integer_of(step)};
  return promoted(call(Arange{}, bounds.tensor()), options.dtype.value_or(int64));
}

Tensor linspace(Operand start, Operand end, Integer steps, TensorOptions options) {
  const Call scope("linspace", start, end, steps);
  if (is_overridden(scope)) return redirect(scope, start, end, steps, options.dtype);
  const Pause pause;
  const Tensor reals = call(Linspace{true}, Sizes{steps}.tensor(), promoted(start, float64), promoted(end, float64));
  return promoted(reals, options.dtype.value_or(float32));
}

Tensor eye(Integer n, TensorOptions options) {
  const Call scope("eye", Location{}, n);
  if (is_overridden(scope)) return redirect(scope, n, n, options.dtype);
  return eye(n, n, options);
}

Tensor eye(Integer n, Integer m, TensorOptions options) {
  const Call scope("eye", Location{}, n, m);
  if (is_overridden(scope)) return redirect(scope, n, m, options.dtype);
  const Pause pause;
  const auto counted = [](Integer count) {
    if (count.number() < 0) fail("sizes must not be negative");
    return call(Arange{}, Sizes{0, count, 1}.tensor());
  };
  return promoted(unsqueeze(counted(n), 1) == counted(m), options.dtype.value_or(float32));
}

OpFamily sequence_ops() {
  using A = const Arguments&;
  return {{{"arange", "start, end, step, dtype",
            [](A a) -> Tensors {
              // As in PyTorch, a single bound is the end.
              const Operand start = a.has(0) && a.has(1) ? a.operand(0) : 0;
              return arange(start, a.operand(a.has(1) || !a.has(0) ? 1 : 0), a.has(2) ? a.operand(2) : 1,
                            {dtype_in(a, 3)});
            }},
           {"linspace", "start, end, steps, dtype",
            [](A a) -> Tensors { return linspace(a.operand(0), a.operand(1), a.index(2), {dtype_in(a, 3)}); }},
           {"eye", "n, m, dtype",
            [](A a) -> Tensors { return eye(a.index(0), a.index(a.has(1) ? 1 : 0), {dtype_in(a, 2)}); }}},
          primitives<Arange, Linspace>()};
}

}  // namespace topcell
