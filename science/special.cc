#include <topcell/ops/arithmetic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/special.h>

#include <numbers>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/elementwise.h"

namespace topcell {
namespace op {
namespace {

constexpr double peak_density = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

Tensor standard_density(const Tensor& x) { return peak_density * exp(-0.5 * square(x)); }

/// A function's derivative, whose order is the second operand. Order 0 is the function itself.
template <class Op>
struct OfAnyOrder : Binary {
  static constexpr std::array<uint16_t, 2> keeps{input(0) | input(1), nothing};

  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value order) const {
    g.wrt(x, [&] { return dy * call(Op{}, x, order + 1); });
  }

  static Tensor at(const Tensor& input, int64_t order) {
    const Tensor x = promoted(input, as_floating(input.dtype()));
    return call(Op{}, x, promoted(order, x.dtype()));
  }
  /// The whole of a public function.
  static Tensor as(const char* function, const Input& input, int64_t order) {
    return public_op(function, input).run([&] { return at(input, order); });
  }
};

struct Polygamma : OfAnyOrder<Polygamma> {
  static constexpr const char* name = "polygamma";
};
struct ErfcxDerivative : OfAnyOrder<ErfcxDerivative> {
  static constexpr const char* name = "erfcx_derivative";
};
struct I0Derivative : OfAnyOrder<I0Derivative> {
  static constexpr const char* name = "i0_derivative";
};
struct I0eDerivative : OfAnyOrder<I0eDerivative> {
  static constexpr const char* name = "i0e_derivative";
};
struct I1eDerivative : OfAnyOrder<I1eDerivative> {
  static constexpr const char* name = "i1e_derivative";
};
struct SincDerivative : OfAnyOrder<SincDerivative> {
  static constexpr const char* name = "sinc_derivative";
};

struct Lgamma : Unary {
  static constexpr const char* name = "lgamma";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * digamma(x)); }
};

struct Erfc : Unary {
  static constexpr const char* name = "erfc";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, -2 * std::numbers::inv_sqrtpi * exp(-square(x)) * dy);
  }
};

struct Erfinv : Unary {
  static constexpr const char* name = "erfinv";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, 0.5 / std::numbers::inv_sqrtpi * exp(square(g.result())) * dy);
  }
};

struct Ndtr : Unary {
  static constexpr const char* name = "ndtr";
  static constexpr std::array keeps{input(0)};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy * standard_density(x)); }
};

struct LogNdtr : Unary {
  static constexpr const char* name = "log_ndtr";
  static constexpr std::array keeps{input(0)};

  // The density over ndtr. On the left both vanish, and erfcx is their quotient. Each formula sees only its own side,
  // so that the one that is not taken stays finite, for the next order.
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    const Tensor left = 2 * peak_density / erfcx(clamp(x, {}, 0) / -std::numbers::sqrt2);
    const Tensor positive = clamp(x, 0);
    const Tensor density = standard_density(positive);
    const Tensor right = density / ndtr(positive);
    g.give(x, dy * where(x < 0, left, right));
  }
};

struct Ndtri : Unary {
  static constexpr const char* name = "ndtri";
  static constexpr std::array keeps{result};

  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy / standard_density(g.result())); }
};

}  // namespace
}  // namespace op

using namespace op;

Tensor lgamma(Input input) { return call_real(detail::definition<Lgamma>, input); }
Tensor erfc(Input input) { return call_real(detail::definition<Erfc>, input); }
Tensor erfinv(Input input) { return call_real(detail::definition<Erfinv>, input); }
Tensor ndtr(Input input) { return call_real(detail::definition<Ndtr>, input); }
Tensor log_ndtr(Input input) { return call_real(detail::definition<LogNdtr>, input); }
Tensor ndtri(Input input) { return call_real(detail::definition<Ndtri>, input); }
Tensor digamma(Input input) { return Polygamma::as("digamma", input, 0); }
Tensor erfcx(Input input) { return ErfcxDerivative::as("erfcx", input, 0); }
Tensor i0(Input input) { return I0Derivative::as("i0", input, 0); }
Tensor i1(Input input) { return I0Derivative::as("i1", input, 1); }
Tensor i0e(Input input) { return I0eDerivative::as("i0e", input, 0); }
Tensor i1e(Input input) { return I1eDerivative::as("i1e", input, 0); }
Tensor sinc(Input input) { return SincDerivative::as("sinc", input, 0); }

Tensor polygamma(int64_t n, Input input) {
  return public_op("polygamma", input.location(), n, input).run([&] {
    // The factorial of a larger one is beyond `float64`.
    require(n >= 0 && n <= 170, "n must be from 0 to 170");
    return Polygamma::at(input, n);
  });
}

OpFamily special_ops() {
  return {
      {unary_entry<lgamma>("lgamma"),
       unary_entry<digamma>("digamma"),
       unary_entry<erfc>("erfc"),
       unary_entry<erfcx>("erfcx"),
       unary_entry<erfinv>("erfinv"),
       unary_entry<ndtr>("ndtr"),
       unary_entry<log_ndtr>("log_ndtr"),
       unary_entry<ndtri>("ndtri"),
       unary_entry<i0>("i0"),
       unary_entry<i0e>("i0e"),
       unary_entry<i1>("i1"),
       unary_entry<i1e>("i1e"),
       unary_entry<sinc>("sinc"),
       {"polygamma", "n, input", [](const Arguments& a) -> Tensors { return polygamma(a.integer(0), a.tensor(1)); }}},
      primitives<Lgamma, Polygamma, Erfc, ErfcxDerivative, Erfinv, Ndtr, LogNdtr, Ndtri, I0Derivative, I0eDerivative,
                 I1eDerivative, SincDerivative>()};
}

}  // namespace topcell
