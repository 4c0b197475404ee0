#include <cmath>
#include <numbers>

#include "runtime/dispatch/op_table.h"
#include "tests/runtime/ops/rows.h"

namespace topcell::testing {
namespace {

double normal_share_below(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

/// The mean of cos(kind θ) e^(x cos θ) over a half turn, which the midpoint rule gives exactly.
template <int kind, bool scaled>
double bessel_by_integral(double x) {
  double total = 0;
  for (int i = 0; i < 32; ++i) {
    const double angle = (i + 0.5) * std::numbers::pi / 32;
    total += std::cos(kind * angle) * std::exp(x * std::cos(angle) - (scaled ? std::abs(x) : 0));
  }
  return total / 32;
}

const bool special_functions = add_rows({
    unary_row("lgamma", lgamma, std::lgamma, 0.3, 4),
    unary_row(
        "digamma", [](Input x) { return digamma(*x + 1) - digamma(x); }, [](double x) { return 1 / x; }, 0.3, 12),
    unary_row(
        "polygamma", [](Input x) { return polygamma(1, x) + polygamma(1, 1 - *x); },
        [](double x) { return std::pow(std::numbers::pi / std::sin(std::numbers::pi * x), 2); }, -0.8, -0.2),
    unary_row("erfc", erfc, std::erfc),
    unary_row(
        "erfcx", erfcx, [](double x) { return std::exp(x * x) * std::erfc(x); }, -1, 4),
    unary_row(
        "erfinv", [](Input x) { return erfinv(erf(x)); }, [](double x) { return x; }),
    unary_row("ndtr", ndtr, normal_share_below),
    unary_row("log_ndtr", log_ndtr, [](double x) { return std::log(normal_share_below(x)); }),
    unary_row(
        "ndtri", [](Input x) { return ndtri(ndtr(x)); }, [](double x) { return x; }),
    unary_row("i0", i0, bessel_by_integral<0, false>),
    unary_row("i1", i1, bessel_by_integral<1, false>),
    unary_row("i0e", i0e, bessel_by_integral<0, true>),
    unary_row("i1e", i1e, bessel_by_integral<1, true>),
    unary_row("sinc", sinc, [](double x) { return std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }),
});

Tensor log_gamma_with_seeds(const Tensor& seeds, const Tensor& shape) {
  const Tensor* inputs[] = {&seeds, &shape};
  Tensor result;
  detail::execute({find_primitive("log_gamma_draw"), nullptr}, op::Inputs(inputs), {&result, 1});
  return result;
}

// A row gives the same result at each call, so these use what is certain about a draw, or seeds of their own.
const bool samplers = add_rows({
    {.name = "log_gamma_draw",
     .inputs = [](Draw& d, int64_t n, int64_t m) -> Tensors {
       return {d.integers({n, m}, 1000), d.reals({n, m}, 0.5, 4)};
     },
     .function = [](In x) { return log_gamma_with_seeds(x[0], x[1]); },
     .reference =
         [](In x) {
           return tabulate(x[0].shape(), [&](const Ints& i) {
             return log_gamma_with_seeds(scalar(at(x[0], i), {int64}), scalar(at(x[1], i), {float64})).item<double>();
           });
         },
     .has_true_gradient = false},
    {"poisson_draw", matrices(1), [](In x) { return x[0] + distributions::Poisson(zeros_like(x[0])).sample(); },
     itself},
    {"binomial_draw", matrices(1), [](In x) { return x[0] * distributions::Binomial(3, ones_like(x[0])).sample(); },
     [](In x) { return x[0] * 3; }},
});

}  // namespace
}  // namespace topcell::testing
