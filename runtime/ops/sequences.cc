// Creation whose sizes may be symbols: each calls a primitive, which a tracer sees and a tape does not.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/views.h>
#include <topcell/scopes.h>

#include <cfloat>
#include <cmath>

#include "runtime/dispatch/public_op.h"
#include "runtime/ops/creation.h"
#include "runtime/ops/elementwise.h"
#include "runtime/tensor/fitting.h"
#include "runtime/tensor/storage.h"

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
    require(ErrorKind::value, (step > 0 && span >= 0) || (step < 0 && span <= 0), step_rule);
    return {int64, {ceil_div(span, step)}};
  }
  void compute(Tensor& out, const Tensor& bounds) const {
    const int64_t start = bounds.data<int64_t>()[0];
    const int64_t step = bounds.data<int64_t>()[2];
    int64_t* y = mutable_data<int64_t>(out);
    for (int64_t i = 0, count = out.numel(); i < count; ++i) y[i] = start + i * step;
  }
};

/// start + count · step, also where the product alone would overflow.
double stepped(double start, double count, double step) {
  if (count == 0) return start;
  const double distance = count * step;
  return std::isfinite(distance) ? start + distance : std::fma(count, step, start);
}

/// (end - start) / divisor, also where the difference alone would overflow.
double divided_span(double start, double end, double divisor) {
  return std::isfinite(end - start) ? (end - start) / divisor : end / divisor - start / divisor;
}

Shape sequence_shape(const Values& count, const Shaped& start, const Shaped& next) {
  require(start.rank() == 0 && next.rank() == 0, "the ends must be 0-d");
  require(count.count() == 1, "steps must be one number");
  require(count[0] >= 0, "the number of steps must not be negative");
  return {count[0]};
}

/// From `start`, in steps of `next`; or, if `closed`, evenly up to `next`, with each half counted from its own end.
struct Linspace {
  static constexpr const char* name = "linspace";
  static constexpr bool differentiable = false;
  bool closed = false;

  void attributes(Fields& f) { f("closed", closed); }
  TensorType infer(Values count, Shaped start, Shaped next) const {
    return {float64, sequence_shape(count, start, next)};
  }
  void compute(Tensor& out, const Tensor& /*count*/, const Tensor& start, const Tensor& next) const {
    const int64_t count = out.numel();
    const auto first = start.item<double>();
    const auto last = next.item<double>();
    const double step = closed ? divided_span(first, last, std::max<int64_t>(count - 1, 1)) : last;
    const int64_t half = closed && count > 1 ? count / 2 : count;
    double* y = mutable_data<double>(out);
    for (int64_t i = 0; i < count; ++i) y[i] = i < half ? stepped(first, i, step) : stepped(last, i + 1 - count, step);
  }
};

/// A closed `Linspace` whose fractions are dropped. It works in `long double`, which holds every `int64`.
struct IntegerLinspace {
  static constexpr const char* name = "integer_linspace";
  static constexpr bool differentiable = false;

  static long double end_in(const Tensor& end) {
    if (!is_floating(end.dtype())) return end.item<int64_t>();
    require_fit(end.item<double>(), int64);
    return end.item<double>();
  }

  TensorType infer(Values count, Shaped start, Shaped end) const { return {int64, sequence_shape(count, start, end)}; }
  void compute(Tensor& out, const Tensor& /*count*/, const Tensor& start, const Tensor& end) const {
    const int64_t gaps = std::max<int64_t>(out.numel() - 1, 1);
    const long double first = end_in(start);
    const long double last = end_in(end);
    int64_t* y = mutable_data<int64_t>(out);
    for (int64_t i = 0, count = out.numel(); i < count; ++i) {
      y[i] = static_cast<int64_t>(i == gaps ? last : first + (last - first) * i / gaps);
    }
  }
};

bool is_real(const Operand& operand) {
  if (operand.tensor() && operand.tensor()->rank() != 0) fail(ErrorKind::shape, "a bound must be 0-d, not {}", operand);
  return is_floating(operand.tensor() ? operand.tensor()->dtype() : operand.number().dtype());
}

Integer integer_of(const Operand& operand) {
  return operand.tensor() ? Integer(*operand.tensor()) : Integer(operand.number().as<int64_t>());
}

double real_of(const Operand& operand) {
  return operand.tensor() ? operand.tensor()->item<double>() : operand.number().as<double>();
}

/// How many steps start before `end`. One that misses it only by the rounding of the three numbers does not.
double count_before(double start, double end, double step) {
  const double count = std::ceil(divided_span(start, end, step));
  const double rounding = 4 * DBL_EPSILON * std::max(std::abs(start), std::abs(end)) / std::abs(step);
  const double steps_left = (end - stepped(start, count - 1, step)) / step;
  return count > 1 && steps_left <= std::min(rounding, 1e-6) ? count - 1 : count;
}

Tensor real_arange(double start, double end, double step, DType dtype) {
  if (!std::isfinite(start) || !std::isfinite(end)) fail("the bounds must be finite");
  if (!(step > 0 && end >= start) && !(step < 0 && end <= start)) fail(step_rule);
  const Scalar count = count_before(start, end, step);
  Tensor reals = call(Linspace{}, scalar(count.as<int64_t>()), scalar(start, {float64}), scalar(step, {float64}));
  if (dtype == float64 || (dtype == float32 && fits_in(end, float32))) {
    // An element that would round to the end takes the number before it.
    const double last = dtype == float64 ? std::nextafter(end, start)
                                         : std::nextafter(static_cast<float>(end), Scalar(start).as<float>());
    reals = step > 0 ? minimum(reals, last) : maximum(reals, last);
  }
  return narrowed(reals, dtype);
}

/// The body of `arange`.
Tensor stepped_range(const Operand& start, const Operand& end, const Operand& step, TensorOptions options) {
  const Pause pause;
  if (std::ranges::count_if(std::array{start, end, step}, is_real) != 0) {
    return real_arange(real_of(start), real_of(end), real_of(step), options.dtype.value_or(callers_default_dtype()));
  }
  const Sizes bounds{integer_of(start), integer_of(end), integer_of(step)};
  return narrowed(call(Arange{}, bounds.tensor()), options.dtype.value_or(int64));
}

}  // namespace
}  // namespace op

using namespace op;

Tensor arange(Operand end, TensorOptions options) {
  const TransparentCall scope("arange", end);
  return arange(0, end, 1, options);
}

Tensor arange(Operand start, Operand end, TensorOptions options) {
  return public_op("arange", start, end).with(1, options.dtype).run([&] {
    return stepped_range(start, end, 1, options);
  });
}

Tensor arange(Operand start, Operand end, Operand step, TensorOptions options) {
  return public_op("arange", start, end, step).with(options.dtype).run([&] {
    return stepped_range(start, end, step, options);
  });
}

Tensor linspace(Operand start, Operand end, Integer steps, TensorOptions options) {
  return public_op("linspace", start, end, steps).with(options.dtype).run([&] {
    const Pause pause;
    const DType dtype = options.dtype.value_or(callers_default_dtype());
    const Tensor count = Sizes{steps}.tensor();
    const bool is_whole = detail::kind_of(dtype) == detail::NumberKind::integer;
    const auto end_of = [&](const Operand& bound) {
      return promoted(bound, is_whole && !is_real(bound) ? int64 : float64);
    };
    const Tensor first = end_of(start);
    const Tensor last = end_of(end);
    return narrowed(is_whole ? call(IntegerLinspace{}, count, first, last) : call(Linspace{true}, count, first, last),
                    dtype);
  });
}

Tensor eye(Integer n, TensorOptions options) {
  return public_op("eye", Location{}, n).with(n, options.dtype).run([&] {
    return eye(n, n, options.dtype.value_or(callers_default_dtype()));
  });
}

Tensor eye(Integer n, Integer m, TensorOptions options) {
  return public_op("eye", Location{}, n, m).with(options.dtype).run([&] {
    const Pause pause;
    const auto counted = [](Integer count) {
      if (count.number() < 0) fail(ErrorKind::shape, "sizes must not be negative");
      return call(Arange{}, Sizes{0, count, 1}.tensor());
    };
    return promoted(unsqueeze(counted(n), 1) == counted(m), options.dtype.value_or(callers_default_dtype()));
  });
}

OpFamily sequence_ops() {
  using A = const Arguments&;
  return {{{"arange", "start, end, step, dtype",
            [](A a) -> Tensors {
              // As in PyTorch, a single bound is the end.
              const Operand start = a.has(0) && a.has(1) ? a.operand(0) : 0;
              return arange(start, a.operand(a.has(1) || !a.has(0) ? 1 : 0), a.operand(2, 1), {dtype_in(a, 3)});
            }},
           {"linspace", "start, end, steps, dtype",
            [](A a) -> Tensors { return linspace(a.operand(0), a.operand(1), a.index(2), {dtype_in(a, 3)}); }},
           {"eye", "n, m, dtype",
            [](A a) -> Tensors { return eye(a.index(0), a.index(a.has(1) ? 1 : 0), {dtype_in(a, 2)}); }}},
          primitives<Arange, Linspace, IntegerLinspace>()};
}

}  // namespace topcell
