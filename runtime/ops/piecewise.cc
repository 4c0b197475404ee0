// Elementwise functions with steps or corners.

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/reductions.h>

#include <cmath>

#include "kernels/families/reduce.h"
#include "runtime/dispatch/executor.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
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
    require(a.dtype != boolean, "is not defined for bool");
    return Binary().infer(a, b);
  }
  void compute(Tensor& out, const Tensor& a, const Tensor& b) const {
    if (!is_floating(b.dtype()) && holds_zero(b)) fail("integer division by zero");
    const kernels::View operands[] = {view_of(a), view_of(b)};
    kernels::map(loop_of(detail::definition<Op>, a.dtype()), view_of(out), operands);
  }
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
    const DType dtype = result_type({*input, low, high});
    Tensor x = promoted(*input, dtype);
    if (min) {
      Tensor limit = limit_in(low, dtype);
      // As in PyTorch, a lower limit that equals the upper one gets no gradient.
      if (max && low.tensor() && is_floating(dtype)) limit = where(limit == high, detach(limit), limit);
      x = call(Limit<true>{}, x, limit);
    }
    return max ? call(Limit<false>{}, x, limit_in(high, dtype)) : x;
  });
}

OpFamily piecewise_ops() {
  using A = const Arguments&;
  return {{unary_entry<abs>("abs"),
           unary_entry<sign>("sign"),
           unary_entry<floor>("floor"),
           unary_entry<ceil>("ceil"),
           binary_entry<floor_divide>("floor_divide"),
           binary_entry<remainder>("remainder"),
           binary_entry<maximum>("maximum"),
           binary_entry<minimum>("minimum"),
           {"round", "input, decimals",
            [](A a) -> Tensors { return a.has(1) ? round(a.tensor(0), a.integer(1)) : round(a.tensor(0)); }},
           {"clamp", "input, min, max",
            [](A a) -> Tensors {
              const auto limit = [&](size_t i) { return a.has(i) ? std::optional(a.operand(i)) : std::nullopt; };
              return clamp(a.tensor(0), limit(1), limit(2));
            }}},
          primitives<Abs, Sign, Floor, Ceil, Round, FloorDivide, Remainder, Extremum<true>, Extremum<false>,
                     Limit<true>, Limit<false>>()};
}

}  // namespace topcell
