#pragma once

#include "kernels/wide/packet_trigonometry.h"

// The float64 functions that need more digits on the way than float64 has. They carry each rounding error beside its
// value. Their polynomials interpolate at Chebyshev nodes.

namespace topcell::kernels::precise {

using P = Packet<double>;

/// high + low, where low is far the smaller.
struct Pair {
  P high;
  P low;
};

[[gnu::always_inline]] inline Pair exact_sum(P a, P b) {
  const P sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// The same where a is 0 or at least as large as b.
[[gnu::always_inline]] inline Pair ordered_sum(P a, P b) {
  const P sum = a + b;
  return {sum, b - (sum - a)};
}

[[gnu::always_inline]] inline Pair exact_product(P a, P b) {
  const P product = a * b;
#if defined(__FMA__) || defined(__aarch64__)
  return {product, multiply_add(a, b, -product)};
#else
  const P a_high = P(BitsOf<P>(a) >> 27 << 27), b_high = P(BitsOf<P>(b) >> 27 << 27);
  const P a_low = a - a_high, b_low = b - b_high;
  return {product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
#endif
}

[[gnu::always_inline]] inline Pair times(Pair a, Pair b) {
  const Pair product = exact_product(a.high, b.high);
  return {product.high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, product.low))};
}

/// The divisor's reciprocal must be a normal number.
[[gnu::always_inline]] inline Pair divided(P dividend, Pair divisor) {
  const P inverse = 1 / divisor.high, quotient = dividend * inverse;
  const Pair back = exact_product(quotient, divisor.high);
  return {quotient, multiply_add(-quotient, divisor.low, dividend - back.high - back.low) * inverse};
}

/// Of a positive and finite x, to about 64 bits: log(1 + f) = 2s + 2s³/3 + 2s⁵/5 + ..., where s = f / (2 + f).
[[gnu::always_inline]] inline Pair log(P x) {
  using Format = FloatFormat<double>;
  static constexpr auto series = [] {
    std::array<double, 11> terms;
    for (size_t i = 0; i < terms.size(); ++i) terms[i] = 2.0 / (2 * i + 5);
    return terms;
  }();
  const auto [n, f] = SplitLog<P>::of(x);
  const Pair s = divided(f, ordered_sum(broadcast(2.0), f)), square = times(s, s);
  Pair factor = ordered_sum(broadcast(2.0 / 3), square.high * polynomial(square.high, series));
  // The constant is what 2/3 loses to rounding.
  factor.low += multiply_add(square.low, broadcast(series[0]), broadcast(0x1.5555555555555p-55));
  const Pair rest = times(times(square, s), factor);
  const Pair head = ordered_sum(n * Format::ln2_high, 2 * s.high), sum = ordered_sum(head.high, rest.high);
  return ordered_sum(sum.high,
                     multiply_add(n, broadcast(Format::ln2_low), head.low + sum.low + (2 * s.low + rest.low)));
}

[[gnu::always_inline]] inline P log2(P x) {
  const Pair product = times(log(x), {broadcast(std::numbers::log2e), broadcast(0x1.777d0ffda0d24p-56)});
  return log_at_any(x, product.high + product.low);
}

/// For |x| ≤ 700.
[[gnu::always_inline]] inline P exp(Pair x) {
  using Format = FloatFormat<double>;
  const P n = multiply_add(x.high, broadcast(std::numbers::log2e), broadcast(Format::rounder)) - Format::rounder;
  const Pair r = exact_sum(multiply_add(n, broadcast(-Format::ln2_high), x.high),
                           multiply_add(n, broadcast(-Format::ln2_low), x.low));
  const Pair head = ordered_sum(broadcast(1.0), r.high);
  const P rest = multiply_add(r.high * r.high, polynomial(r.high, Format::exp_series), head.low + r.low * head.high);
  return (head.high + rest) * power_of_two(n);
}

[[gnu::always_inline]] inline P tan(P x) {
  // (tan(r) / r - 1) / r² in powers of r², for |r| ≤ π/4.
  static constexpr std::array p = {0.3333333333333333,     0.13333333333332995,     0.05396825396866166,
                                   0.02186948851679944,    0.008863236009826123,    0.0035921208933150546,
                                   0.0014559035141199599,  0.0005895709473878464,   0.00024124581146815736,
                                   8.992810538417747e-05,  5.570513225199242e-05,   -1.1178698604230568e-05,
                                   3.6667839838271254e-05, -1.8397236604839586e-05, 8.50305819438571e-06};
  constexpr double rounder = FloatFormat<double>::rounder;
  // |x| = n π/2 + r. For an odd n, the result is -1 / tan r.
  const P size = packet_abs(x), rounded = multiply_add(size, broadcast(2 * std::numbers::inv_pi), broadcast(rounder));
  const P turns = (rounded - rounder) * -0.5;
  const Pair rough = exact_sum(multiply_add(turns, broadcast(pi_high), size), turns * pi_middle);
  const Pair r = ordered_sum(rough.high, multiply_add(turns, broadcast(pi_low), rough.low));
  const P square = r.high * r.high;
  const Pair tangent =
      ordered_sum(r.high, multiply_add(r.high * square, polynomial(square, p), multiply_add(r.low, square, r.low)));
  const Pair turned = divided(broadcast(-1.0), tangent);
  const P is_odd = P((BitsOf<P>(rounded) << 63) | BitsOf<P>(broadcast(1.0)));
  const P of_size = is_odd < 0 ? turned.high + turned.low : tangent.high;
  const P result = P(BitsOf<P>(of_size) ^ (BitsOf<P>(x) ^ BitsOf<P>(size)));
  return mended(result, size > farthest_angle, [&](int lane) { return __builtin_tan(x[lane]); });
}

/// atan2(y, x), where the larger of the two is of moderate size.
[[gnu::always_inline]] inline P angle(P y, P x) {
  // (atan(r) / r - 1) / r² in powers of r², for |r| ≤ ½.
  static constexpr std::array p = {
      -0.3333333333333333,  0.19999999999999488,  -0.14285714285599188, 0.11111111100917376,  -0.09090908620322523,
      0.07692294712540285,  -0.06666435677235948, 0.05879578429582425,  -0.05240099507994713, 0.04628024868570153,
      -0.03806653672057366, 0.025006503566489507, -0.009215792047089858};
  // The first part of π/4 ends in three zero bits, so its multiples are exact.
  constexpr double eighth_high = std::numbers::pi / 4, eighth_low = 0x1.1a62633145c07p-55;
  // Turning back by 0, 1 or 2 eighths of a circle leaves |r| ≤ ½. The difference is exact.
  const P rise = packet_abs(y), run = packet_abs(x);
  const auto is_flat = 2 * rise < run;
  const auto is_steep = 2 * run < rise;
  const P dividend = (is_steep ? P{} : rise) - (is_flat ? P{} : run);
  const Pair r = divided(x < 0 ? -dividend : dividend, exact_sum(is_flat ? P{} : rise, is_steep ? P{} : run));
  const P on_the_right = is_flat ? P{} : is_steep ? broadcast(2.0) : broadcast(1.0);
  const P eighths = x < 0 ? 4 - on_the_right : on_the_right, square = r.high * r.high;
  const Pair head = ordered_sum(eighths * eighth_high, r.high);
  const P small = multiply_add(eighths, broadcast(eighth_low), head.low + multiply_add(-r.low, square, r.low));
  return with_sign_of(y, head.high + multiply_add(r.high * square, polynomial(square, p), small));
}

[[gnu::always_inline]] inline P atan(P x) {
  return angle(with_sign_of(x, at_most(packet_abs(x), 1e30)), broadcast(1.0));
}

[[gnu::always_inline]] inline P atan2(P y, P x) {
  const P size = packet_abs(y) + packet_abs(x);
  const auto is_moderate = (size > 1e-100) & (size < 1e100);
  return mended(angle(y, x), ~is_moderate, [&](int lane) { return __builtin_atan2(y[lane], x[lane]); });
}

/// √(1 - x²)
[[gnu::always_inline]] inline P other_leg(P x) {
  const Pair square = exact_product(x, x);
  return square_root(1 - square.high - square.low);
}

[[gnu::always_inline]] inline P asin(P x) { return angle(x, other_leg(x)); }
[[gnu::always_inline]] inline P acos(P x) { return angle(other_leg(x), x); }

}  // namespace topcell::kernels::precise
