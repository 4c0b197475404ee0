#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

Row integer_row(const std::string& name, Tensor (*op)(Operand, Operand), int64_t (*reference)(int64_t, int64_t),
                int64_t least = 0) {
  return {
      name,
      [=](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.integers({n, m}, 9) - 4, d.integers({m}, 4) + least}; },
      [op](In x) { return op(x[0], x[1]); },
      [reference](In x) {
        return tabulate(x[0].shape(),
                        [&](const Ints& i) { return double(reference(int64_t(at(x[0], i)), int64_t(at(x[1], i)))); });
      }};
}

const bool powers = add_rows({
    unary_row("square", square, [](double x) { return x * x; }),
    unary_row(
        "reciprocal", reciprocal, [](double x) { return 1 / x; }, 0.5),
    unary_row("sqrt", sqrt, std::sqrt, 0.5),
    unary_row(
        "rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, 0.5),
    binary_row("pow", pow, std::pow, 0.5),
    unary_row(
        "pow_of_a_number", [](Input x) { return pow(2, *x); }, std::exp2),
    unary_row(
        "pow_to_a_number", [](Input x) { return pow(*x, 3); }, [](double x) { return x * x * x; }),
    unary_row("exp", exp, std::exp),
    unary_row("expm1", expm1, std::expm1),
    unary_row("log", log, std::log, 0.5),
    unary_row("log1p", log1p, std::log1p, -0.5),
    unary_row("log2", log2, std::log2, 0.5),
    unary_row("log10", log10, std::log10, 0.5, 2),
    unary_row("exp2", exp2, std::exp2),
    binary_row("hypot", hypot, std::hypot),
    binary_row("logaddexp", logaddexp, [](double a, double b) { return std::log(std::exp(a) + std::exp(b)); }),
    binary_row(
        "xlogy", xlogy, [](double a, double b) { return a * std::log(b); }, 0.5),
    binary_row(
        "xlog1py", xlog1py, [](double a, double b) { return a * std::log1p(b); }, -0.5),
    unary_row(
        "logit", [](Input x) { return logit(x, 0.2); },
        [](double x) { return -std::log(1 / std::clamp(x, 0.2, 0.8) - 1); }, 0, 1),
    unary_row("erf", erf, std::erf),
});

const bool trigonometry = add_rows({
    unary_row("sin", sin, std::sin),
    unary_row("cos", cos, std::cos),
    unary_row("tan", tan, std::tan, -1, 1),
    unary_row("asin", asin, std::asin, -0.9, 0.9),
    unary_row("acos", acos, std::acos, -0.9, 0.9),
    unary_row("atan", atan, std::atan),
    binary_row("atan2", atan2, std::atan2),
    unary_row("sinh", sinh, std::sinh),
    unary_row("cosh", cosh, std::cosh),
    unary_row("asinh", asinh, std::asinh),
    unary_row("acosh", acosh, std::acosh, 1.2, 4),
    unary_row("atanh", atanh, std::atanh, -0.9, 0.9),
});

const bool piecewise = add_rows({
    unary_row("abs", abs, std::fabs),
    unary_row("sign", sign, [](double x) { return std::copysign(1, x); }),
    unary_row("floor", floor, std::floor),
    unary_row("ceil", ceil, std::ceil),
    unary_row("round", round, std::rint),
    unary_row("trunc", trunc, std::trunc),
    unary_row("frac", frac, [](double x) { return std::fmod(x, 1); }),
    binary_row("fmod", fmod, std::fmod),
    binary_row("fmax", fmax, std::fmax),
    binary_row("fmin", fmin, std::fmin),
    binary_row("copysign", copysign, std::copysign),
    {"lerp", matrices(3), [](In x) { return lerp(x[0], x[1], x[2]); },
     [](In x) { return x[0] + x[2] * (x[1] - x[0]); }},
    unary_row(
        "nan_to_num",
        [](Input x) { return nan_to_num(where(*x < 0, NAN, where(*x > 1, INFINITY, *x)), {.nan = 3, .posinf = 4}); },
        [](double x) { return x < 0   ? 3
                              : x > 1 ? 4
                                      : x; }),
    unary_row(
        "round_decimals", [](Input x) { return round(x, 1); }, [](double x) { return std::rint(10 * x) / 10; }),
    integer_row(
        "floor_divide", floor_divide, [](int64_t a, int64_t b) { return (a + 4 * b) / b - 4; }, 1),
    binary_row("remainder", remainder, [](double a, double b) { return a - std::floor(a / b) * b; }),
    binary_row("maximum", maximum, std::fmax),
    binary_row("minimum", minimum, std::fmin),
    {"clamp",
     [](Draw& d, int64_t n, int64_t m) -> Tensors {
       return {d.reals({n, m}), d.reals({m}, -1, 0.3), d.reals({n, 1}, -0.3, 1)};
     },
     [](In x) { return clamp(x[0], x[1], x[2]); },
     [](In x) {
       return tabulate(x[0].shape(),
                       [&](const Ints& i) { return std::min(std::max(at(x[0], i), at(x[1], i)), at(x[2], i)); });
     }},
    {"sizes_in_arithmetic", matrices(1),
     [](In x) {
       const Tensor m = size_of(x[0], 1);
       return narrow(x[0], 1, minimum(m % 2, m), maximum(floor_divide(m, 2), 0));
     },
     [](In x) { return narrow(x[0], 1, x[0].size(1) % 2, x[0].size(1) / 2); }},
});

const bool logic = add_rows({
    unary_row(
        "isfinite", [](Input x) { return isfinite(log(x)); }, [](double x) -> double { return x > 0; }),
    unary_row(
        "isnan", [](Input x) { return isnan(log(x)); }, [](double x) -> double { return x < 0; }),
    unary_row(
        "isinf", [](Input x) { return isinf(1 / relu(x)); }, [](double x) -> double { return x < 0; }),
    unary_row("signbit", signbit, [](double x) -> double { return x < 0; }),
    {"isclose", matrices(2), [](In x) { return isclose(x[0], x[1], {.rtol = 0.5, .atol = 0.25}); },
     [](In x) { return abs(x[0] - x[1]) <= 0.25 + 0.5 * abs(x[1]); }},
    integer_row("bitwise_left_shift", bitwise_left_shift, [](int64_t a, int64_t b) { return a << b; }),
    integer_row("bitwise_right_shift", bitwise_right_shift, [](int64_t a, int64_t b) { return a >> b; }),
    integer_row("bitwise_and", bitwise_and, [](int64_t a, int64_t b) { return a & b; }),
    integer_row("bitwise_or", bitwise_or, [](int64_t a, int64_t b) { return a | b; }),
    integer_row("bitwise_xor", bitwise_xor, [](int64_t a, int64_t b) { return a ^ b; }),
    integer_row(
        "bitwise_not", [](Operand a, Operand) { return ~*a.tensor(); }, [](int64_t a, int64_t) { return ~a; }),
    integer_row("logical_and", logical_and, [](int64_t a, int64_t b) -> int64_t { return a && b; }),
    integer_row("logical_or", logical_or, [](int64_t a, int64_t b) -> int64_t { return a || b; }),
    integer_row("logical_xor", logical_xor, [](int64_t a, int64_t b) -> int64_t { return !a != !b; }),
    unary_row(
        "logical_not", [](Input x) { return logical_not(relu(x)); }, [](double x) -> double { return x < 0; }),
    unary_row(
        "masked_fill", [](Input x) { return masked_fill(x, *x < 0, 7); }, [](double x) { return x < 0 ? 7 : x; }),
});

const bool activations = add_rows({
    unary_row("relu", relu, [](double x) { return std::fmax(x, 0); }),
    unary_row("tanh", tanh, std::tanh),
    unary_row("sigmoid", sigmoid, logistic),
    unary_row("silu", silu, [](double x) { return x * logistic(x); }),
    unary_row(
        "relu6", relu6, [](double x) { return std::clamp(x, 0.0, 6.0); }, -4, 10),
    unary_row(
        "hardtanh", [](Input x) { return hardtanh(x, -0.5, 1); }, [](double x) { return std::clamp(x, -0.5, 1.0); }),
    unary_row(
        "hardsigmoid", hardsigmoid, [](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }, -5, 5),
    unary_row(
        "hardswish", hardswish, [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }, -5, 5),
    unary_row("logsigmoid", logsigmoid, [](double x) { return std::log(logistic(x)); }),
    unary_row("mish", mish, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }),
    unary_row("softsign", softsign, [](double x) { return x / (1 + std::abs(x)); }),
    unary_row("selu", selu, [](double x) { return x > 0 ? 1.050700987355 * x : 1.758099340847 * std::expm1(x); }),
    unary_row(
        "celu", [](Input x) { return celu(x, 1.5); }, [](double x) { return x > 0 ? x : 1.5 * std::expm1(x / 1.5); }),
    {"prelu", [](Draw& d, int64_t n, int64_t m) -> Tensors { return {d.reals({n, m, 2}), d.reals({m})}; },
     [](In x) { return prelu(x[0], x[1]); }, [](In x) { return where(x[0] > 0, x[0], x[0] * unsqueeze(x[1], 1)); }},
    {"glu", matrices(2), [](In x) { return glu(cat(x, 1)); }, [](In x) { return x[0] * sigmoid(x[1]); }},
    unary_row(
        "gelu", [](Input x) { return gelu(x); }, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }),
    unary_row(
        "gelu_tanh", [](Input x) { return gelu(x, {.approximate = Approximation::tanh}); },
        [](double x) { return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2; }),
    unary_row(
        "leaky_relu", [](Input x) { return leaky_relu(x, 0.2); }, [](double x) { return x > 0 ? x : 0.2 * x; }),
    unary_row(
        "elu", [](Input x) { return elu(x, 1.5); }, [](double x) { return x > 0 ? x : 1.5 * std::expm1(x); }),
    unary_row(
        "softplus", [](Input x) { return softplus(x, {.beta = 3, .threshold = 2}); },
        [](double x) { return 3 * x > 2 ? x : std::log1p(std::exp(3 * x)) / 3; }),
});

}  // namespace
}  // namespace topcell::testing
