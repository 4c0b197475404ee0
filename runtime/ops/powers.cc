#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>

#include <numbers>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/elementwise.h"
#include "runtime/tensor/fitting.h"

namespace topcell {
namespace op {
namespace {

struct Square : Unary {
  static constexpr const char* name = "square";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * (2 * conj(x))); }
};

struct Reciprocal : Unary {
  static constexpr const char* name = "reciprocal";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    const Tensor y = conj(g.result());
    g.give(x, -dy * y * y);
  }
};

struct Sqrt : Unary {
  static constexpr const char* name = "sqrt";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / (2 * conj(g.result()))); }
};

struct Rsqrt : Unary {
  static constexpr const char* name = "rsqrt";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    // One factor at a time, since the cube may be out of range where its product with `dy` is not.
    g.give(x, -0.5 * dy * g.result() * g.result() * g.result());
  }
};

struct Pow : Binary {
  static constexpr const char* name = "pow";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | input(1), input(0) | input(1) | result};

  void gradient(GradBuilder& g, const Tensor& dy, Value base, Value exponent) const {
    g.wrt(base, [&] {
      // x⁰ is flat even at 0, where its formula would divide by 0, at this order or a higher one.
      const Tensor flat = exponent == 0;
      return where(flat, 0, dy) * conj(exponent * pow(base, where(flat, 0, exponent - 1)));
    });
    g.wrt(exponent, [&] { return dy * conj(g.result() * log(where((base == 0) & (real(exponent) >= 0), 1, base))); });
  }
};

struct Exp : Unary {
  static constexpr const char* name = "exp";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * conj(g.result())); }
};

struct Expm1 : Unary {
  static constexpr const char* name = "expm1";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * exp(x)); }
};

struct Log : Unary {
  static constexpr const char* name = "log";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / conj(x)); }
};

struct Log1p : Unary {
  static constexpr const char* name = "log1p";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / (x + 1)); }
};

struct Log2 : Unary {
  static constexpr const char* name = "log2";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / (x * std::numbers::ln2)); }
};

struct Erf : Unary {
  static constexpr const char* name = "erf";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, 2 * std::numbers::inv_sqrtpi * exp(-square(x)) * dy);
  }
};

}  // namespace
}  // namespace op

using namespace op;

Tensor reciprocal(Input input) { return call_real(detail::definition<Reciprocal>, input); }
Tensor sqrt(Input input) { return call_real(detail::definition<Sqrt>, input); }
Tensor rsqrt(Input input) { return call_real(detail::definition<Rsqrt>, input); }
Tensor exp(Input input) { return call_real(detail::definition<Exp>, input); }
Tensor expm1(Input input) { return call_real(detail::definition<Expm1>, input); }
Tensor log(Input input) { return call_real(detail::definition<Log>, input); }
Tensor log1p(Input input) { return call_real(detail::definition<Log1p>, input); }
Tensor log2(Input input) { return call_real(detail::definition<Log2>, input); }
Tensor erf(Input input) { return call_real(detail::definition<Erf>, input); }

Tensor square(Input input) {
  return public_op("square", input).run([&] {
    return input->dtype() == boolean ? call(Square{}, promoted(*input, int64)) : call(Square{}, *input);
  });
}

Tensor pow(Operand input, Operand other) {
  return public_op("pow", input, other).run([&] {
    if (!other.tensor() && other.number().as<double>() < 0 && !is_differentiable(result_type({input, other}))) {
      fail("an integer cannot be raised to a negative integer power");
    }
    // A power would wrap even in `int64`.
    if (const DType dtype = result_type({input, other}); !is_differentiable(dtype)) {
      for (const Operand& operand : {input, other}) {
        if (!operand.tensor()) require_fit(operand.number(), dtype);
      }
    }
    return call_elementwise(detail::definition<Pow>, input, other);
  });
}

OpFamily power_ops() {
  return {{unary_entry<square>("square"), unary_entry<reciprocal>("reciprocal"), unary_entry<sqrt>("sqrt"),
           unary_entry<rsqrt>("rsqrt"), unary_entry<exp>("exp"), unary_entry<expm1>("expm1"), unary_entry<log>("log"),
           unary_entry<log1p>("log1p"), unary_entry<log2>("log2"), unary_entry<erf>("erf"), binary_entry<pow>("pow")},
          primitives<Square, Pow, Reciprocal, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Log2, Erf>()};
}

}  // namespace topcell
