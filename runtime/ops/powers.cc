#include <topcell/ops/activations.h>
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

struct Hypot : Binary {
  static constexpr const char* name = "hypot";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | result, input(1) | result};

  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return dy * (a / g.result()); });
    g.wrt(b, [&] { return dy * (b / g.result()); });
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

struct Log10 : Unary {
  static constexpr const char* name = "log10";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / x * std::numbers::log10e); }
};

struct LogAddExp : Binary {
  static constexpr const char* name = "logaddexp";
  static constexpr std::array<uint16_t, 1> keeps{input(0) | input(1)};

  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    g.wrt(a, [&] { return dy * sigmoid(a - b); });
    g.wrt(b, [&] { return dy * sigmoid(b - a); });
  }
};

struct Logit : Unary {
  static constexpr const char* name = "logit";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / (x * (1 - x))); }
};

struct Erf : Unary {
  static constexpr const char* name = "erf";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, 2 * std::numbers::inv_sqrtpi * exp(-square(x)) * dy);
  }
};

/// `factor * logarithm(other)`, for a logarithm that is -infinity at `pole`.
Tensor times_logarithm(const Operand& factor, Tensor (*logarithm)(Input), const Operand& other, double pole) {
  const DType dtype = as_floating(result_type({factor, other}));
  const Tensor x = promoted(factor, dtype);
  const Tensor y = promoted(other, dtype);
  // The logarithm never sees what a factor of 0 hides, so that the gradients are finite too.
  const Tensor hidden = (x == 0) & ((y <= pole) | isinf(y));
  return x * logarithm(where(hidden, pole + 1, y));
}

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
Tensor log10(Input input) { return call_real(detail::definition<Log10>, input); }
Tensor erf(Input input) { return call_real(detail::definition<Erf>, input); }
Tensor hypot(Operand input, Operand other) { return call_elementwise(detail::definition<Hypot>, input, other); }
Tensor logaddexp(Operand input, Operand other) { return call_elementwise(detail::definition<LogAddExp>, input, other); }

Tensor exp2(Input input) {
  return public_op("exp2", input).run([&] { return promote_and_call(detail::definition<Pow>, 2.0, *input); });
}

Tensor logit(Input input, std::optional<double> eps) {
  return public_op("logit", input).with(eps).run([&] {
    const Tensor x = promoted(*input, as_floating(input->dtype()));
    return call(Logit{}, eps ? clamp(x, *eps, 1 - *eps) : x);
  });
}

Tensor xlogy(Operand input, Operand other) {
  return public_op("xlogy", input, other).run([&] { return times_logarithm(input, log, other, 0); });
}

Tensor xlog1py(Operand input, Operand other) {
  return public_op("xlog1py", input, other).run([&] { return times_logarithm(input, log1p, other, -1); });
}

Tensor square(Input input) {
  return public_op("square", input).run([&] {
    if (promotes_as_number(input)) return promote_and_call(detail::definition<Pow>, *input, 2);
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
    return promote_and_call(detail::definition<Pow>, input, other);
  });
}

OpFamily power_ops() {
  return {{unary_entry<square>("square"),
           unary_entry<reciprocal>("reciprocal"),
           unary_entry<sqrt>("sqrt"),
           unary_entry<rsqrt>("rsqrt"),
           unary_entry<exp>("exp"),
           unary_entry<expm1>("expm1"),
           unary_entry<log>("log"),
           unary_entry<log1p>("log1p"),
           unary_entry<log2>("log2"),
           unary_entry<erf>("erf"),
           binary_entry<pow>("pow"),
           binary_entry<hypot>("hypot"),
           unary_entry<exp2>("exp2"),
           unary_entry<log10>("log10"),
           binary_entry<logaddexp>("logaddexp"),
           binary_entry<xlogy>("xlogy"),
           binary_entry<xlog1py>("xlog1py"),
           {"logit", "input, eps",
            [](const Arguments& a) -> Tensors {
              return logit(a.tensor(0), a.has(1) ? std::optional(a.real(1)) : std::nullopt);
            }}},
          primitives<Square, Pow, Reciprocal, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Log2, Log10, Erf, Hypot, LogAddExp,
                     Logit>()};
}

}  // namespace topcell
