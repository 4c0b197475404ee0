// Elementwise functions with steps or corners.

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/reductions.h>

#include <cfloat>
#include <cmath>

#include "kernels/families/reduce.h"
#include "runtime/dispatch/executor.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

struct Abs : Unary {
  static constexpr const char* name = "abs";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * sign(x)); }
};

struct Staircase : Unary {
  static constexpr std::array keeps{nothing};

  void gradient(GradBuilder& g, const Tensor& /*dy*/, Value x) const { g.give(x, {}); }
};

struct Sign : Staircase {
  static constexpr const char* name = "sign";
};
struct Floor : Staircase {
  static constexpr const char* name = "floor";
};
struct Ceil : Staircase {
  static constexpr const char* name = "ceil";
};
struct Round : Staircase {
  static constexpr const char* name = "round";
};
struct Trunc : Staircase {
  static constexpr const char* name = "trunc";
};

bool holds_zero(const Tensor& integers) {
  const Tensor flags = dense_copy(integers, boolean);
  bool none = true;
  kernels::reduce(kernels::Reduction::min, &none, view_of(flags), DimSet::all(flags.rank()).bits);
  return !none;
}

/// Not `elementwise`, since it looks at the divisor before its kernel runs.
template <class Op>
struct Division {
  static constexpr bool takes_strided = true;

  TensorType infer(Shaped a, Shaped b) const {
    require(ErrorKind::dtype, a.dtype != boolean, "is not defined for bool");
    return Binary().infer(a, b);
  }
  void compute(Tensor& out, const Tensor& a, const Tensor& b) const {
    if (!is_floating(b.dtype()) && holds_zero(b)) fail("integer division by zero");
    const kernels::View operands[] = {view_of(a), view_of(b)};
    kernels::map(loop_of(detail::definition<Op>, a.dtype()), view_of(out), operands);
  }
  Batched batch(const Batch& b) const { return broadcasting(Op{}, b); }
};

struct FloorDivide : Division<FloorDivide> {
  static constexpr const char* name = "floor_divide";
  static constexpr std::array keeps{nothing};

  void values(SizeVector& out, Values a, Values b) const { zip_values(out, a, b, floor_div); }
  void gradient(GradBuilder& /*g*/, const Tensor& /*dy*/, Value /*a*/, Value /*b*/) const {}
};

struct Remainder : Division<Remainder> {
  static constexpr const char* name = "remainder";
  static constexpr std::array<uint16_t, 2> keeps{nothing, input(0) | input(1)};

  void values(SizeVector& out, Values a, Values b) const { zip_values(out, a, b, remainder_of); }
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return dy; });
    g.wrt(b, [&] { return -dy * detach(floor_divide(a, b)); });
  }
};

struct Fmod : Division<Fmod> {
  static constexpr const char* name = "fmod";
  static constexpr std::array<uint16_t, 2> keeps{nothing, input(0) | input(1) | result};

  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return dy; });
    // The quotient comes from the result, since a / b may round up to the next whole number.
    g.wrt(b, [&] { return -dy * detach(round((a - g.result()) / b)); });
  }
};

template <bool largest>
struct Choice : Binary {
  static constexpr std::array<uint16_t, 1> keeps{input(0) | input(1)};

  static Tensor loses(Value a, Value b) { return largest ? a < b : a > b; }
  void values(SizeVector& out, Values a, Values b) const { zip_values(out, a, b, largest ? greatest : least); }
};

template <bool largest>
struct Extremum : Choice<largest> {
  static constexpr const char* name = largest ? "maximum" : "minimum";

  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    const Tensor share = where(a == b, dy * 0.5, dy);
    g.wrt(a, [&] { return where(this->loses(a, b), 0, share); });
    g.wrt(b, [&] { return where(this->loses(b, a), 0, share); });
  }
};

/// An `Extremum` whose first operand gets the whole gradient at a tie, and neither any at a NaN.
template <bool lower>
struct Limit : Choice<lower> {
  static constexpr const char* name = lower ? "clamp_min" : "clamp_max";

  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value limit) const {
    g.wrt(x, [&] { return where(lower ? x >= limit : x <= limit, dy, 0); });
    g.wrt(limit, [&] { return where(this->loses(x, limit), dy, 0); });
  }
};

/// A limit beyond `float32` holds back no finite element, as an infinite one does.
Tensor limit_in(const Operand& limit, DType dtype) {
  return fitted(dtype == float32 && !limit.tensor() ? Operand(limit.number().as<float>()) : limit, dtype);
}

/// `input` where it `wins` or `other` is NaN, and otherwise `other`.
Tensor choose_number(const Operand& input, Tensor (*wins)(Operand, Operand), const Operand& other) {
  const ResultType type({input, other});
  const Tensor a = fitted(input, type.dtype());
  const Tensor b = fitted(other, type.dtype());
  return type.given(where(wins(a, b) | isnan(b), a, b));
}

double largest_finite(DType floating) {
  if (floating == float16) return 0x1.ffcp15;
  if (floating == bfloat16) return 0x1.fep127;
  return floating == float32 ? FLT_MAX : DBL_MAX;
}

}  // namespace
}  // namespace op

using namespace op;

Tensor abs(Input input) {
  if (!input->defined() || !is_complex(input->dtype())) return call_elementwise(detail::definition<Abs>, input);
  return public_op("abs", input).run([&] { return vector_norm(view_as_real(input), 2, -1); });
}

Tensor sign(Input input) { return call_elementwise(detail::definition<Sign>, input); }
Tensor floor(Input input) { return call_elementwise(detail::definition<Floor>, input); }
Tensor ceil(Input input) { return call_elementwise(detail::definition<Ceil>, input); }
Tensor round(Input input) { return call_elementwise(detail::definition<Round>, input); }
Tensor trunc(Input input) { return call_elementwise(detail::definition<Trunc>, input); }
Tensor fmod(Operand input, Operand other) { return call_elementwise(detail::definition<Fmod>, input, other); }
Tensor floor_divide(Operand input, Operand other) {
  return call_elementwise(detail::definition<FloorDivide>, input, other);
}
Tensor remainder(Operand input, Operand other) { return call_elementwise(detail::definition<Remainder>, input, other); }
Tensor maximum(Operand input, Operand other) {
  return call_elementwise(detail::definition<Extremum<true>>, input, other);
}
Tensor minimum(Operand input, Operand other) {
  return call_elementwise(detail::definition<Extremum<false>>, input, other);
}

Tensor fmax(Operand input, Operand other) {
  return public_op("fmax", input, other).run([&] { return choose_number(input, ge, other); });
}

Tensor fmin(Operand input, Operand other) {
  return public_op("fmin", input, other).run([&] { return choose_number(input, le, other); });
}

Tensor frac(Input input) {
  return public_op("frac", input).run([&] {
    require_floating(input->dtype());
    return *input - trunc(input);
  });
}

Tensor copysign(Operand input, Operand other) {
  return public_op("copysign", input, other).run([&] {
    const Tensor magnitude = abs(promoted(input, as_floating(result_type({input, other}))));
    const Tensor signs = other.tensor() ? *other.tensor() : promoted(other, float64);
    return where(signbit(signs), -magnitude, magnitude);
  });
}

Tensor round(Input input, int64_t decimals) {
  return public_op("round", input, decimals).run([&] {
    require_floating(input->dtype());
    // A negative power of ten is inexact, so the scale is a fraction of two whole ones.
    const auto positions = static_cast<double>(decimals);
    const double up = std::pow(10, std::max(positions, 0.0));
    const double down = std::pow(10, std::max(-positions, 0.0));
    const Tensor rounded = round(*input * up / down) * down / up;
    // A number that the scale makes infinite has no digits so far behind the point.
    return where(isfinite(*input * up), rounded, detach(input));
  });
}

Tensor clamp(Input input, const std::optional<Operand>& min, const std::optional<Operand>& max) {
  const Operand low = min.value_or(*input);
  const Operand high = max.value_or(*input);
  return public_op("clamp", input).with(min, max).run([&] {
    require(min || max, "needs a lower or an upper limit");
    const ResultType type({*input, low, high});
    const DType dtype = type.dtype();
    Tensor x = promoted(*input, dtype);
    if (min) {
      Tensor limit = limit_in(low, dtype);
      // As in PyTorch, a lower limit that equals the upper one gets no gradient.
      if (max && low.tensor() && is_floating(dtype)) limit = where(limit == high, detach(limit), limit);
      x = call(Limit<true>{}, x, limit);
    }
    return type.given(max ? call(Limit<false>{}, x, limit_in(high, dtype)) : x);
  });
}

Tensor lerp(Input input, const Tensor& end, Operand weight) {
  return public_op("lerp", input, end, weight).run([&] {
    require_floating(input->dtype());
    require_same(input->dtype(), end.dtype(), "the two ends");
    const Tensor share = promoted(weight, input->dtype());
    // Starting from the nearer end makes both ends exact.
    const Tensor is_early = share < 0.5;
    const Tensor start = where(is_early, *input, end);
    const Tensor from_start = where(is_early, share, share - 1);
    return start + from_start * (end - *input);
  });
}

Tensor nan_to_num(Input input, const NanToNumOptions& options) {
  const double posinf = options.posinf.value_or(largest_finite(input->dtype()));
  const double neginf = options.neginf.value_or(-largest_finite(input->dtype()));
  return public_op("nan_to_num", input).with(options.nan, posinf, neginf).run([&] {
    if (!is_floating(input->dtype())) return clone(input);
    Tensor x = masked_fill(input, isnan(input), options.nan);
    x = masked_fill(x, *input == INFINITY, posinf);
    return masked_fill(x, *input == -INFINITY, neginf);
  });
}

OpFamily piecewise_ops() {
  using A = const Arguments&;
  return {{unary_entry<abs>("abs"),
           unary_entry<sign>("sign"),
           unary_entry<floor>("floor"),
           unary_entry<ceil>("ceil"),
           unary_entry<trunc>("trunc"),
           unary_entry<frac>("frac"),
           binary_entry<floor_divide>("floor_divide"),
           binary_entry<remainder>("remainder"),
           binary_entry<maximum>("maximum"),
           binary_entry<minimum>("minimum"),
           binary_entry<fmod>("fmod"),
           binary_entry<fmax>("fmax"),
           binary_entry<fmin>("fmin"),
           binary_entry<copysign>("copysign"),
           {"lerp", "input, end, weight", [](A a) -> Tensors { return lerp(a.tensor(0), a.tensor(1), a.operand(2)); }},
           {"nan_to_num", "input, nan, posinf, neginf",
            [](A a) -> Tensors {
              const auto given = [&](size_t i) { return a.has(i) ? std::optional(a.real(i)) : std::nullopt; };
              return nan_to_num(a.tensor(0), {a.real(1, 0), given(2), given(3)});
            }},
           {"round", "input, decimals",
            [](A a) -> Tensors { return a.has(1) ? round(a.tensor(0), a.integer(1)) : round(a.tensor(0)); }},
           {"clamp", "input, min, max",
            [](A a) -> Tensors {
              const auto limit = [&](size_t i) { return a.has(i) ? std::optional(a.operand(i)) : std::nullopt; };
              return clamp(a.tensor(0), limit(1), limit(2));
            }}},
          primitives<Abs, Sign, Floor, Ceil, Round, Trunc, FloorDivide, Remainder, Fmod, Extremum<true>,
                     Extremum<false>, Limit<true>, Limit<false>>()};
}

}  // namespace topcell
