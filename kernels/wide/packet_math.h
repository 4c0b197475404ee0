#pragma once

#include <array>
#include <numbers>

#include "kernels/wide/packet.h"

// Within a few ulp of libm, and right on zeros, infinities, NaN and denormals, where Eigen's own are not.

namespace topcell::kernels {

/// A packet's bits, as unsigned integers.
template <class P>
using BitsOf = Packet<std::conditional_t<sizeof(LaneOf<P>) == 4, uint32_t, uint64_t>>;

/// A packet of the constant, rounded to the lane type.
template <class P>
[[gnu::always_inline]] inline P constant(double value) {
  return broadcast(static_cast<LaneOf<P>>(value));
}

template <class P>
[[gnu::always_inline]] inline P packet_abs(P x) {
  return P(BitsOf<P>(x) & ~BitsOf<P>(-P{}));
}

/// `magnitude`, whose sign bit is clear, with the sign of `x`.
template <class P>
[[gnu::always_inline]] inline P with_sign_of(P x, P magnitude) {
  return P(BitsOf<P>(magnitude) | (BitsOf<P>(x) & BitsOf<P>(-P{})));
}

/// min(x, limit), or NaN if x is.
template <class P>
[[gnu::always_inline]] inline P at_most(P x, double limit) {
  return constant<P>(limit) < x ? constant<P>(limit) : x;
}

/// c[0] + c[1] x + c[2] x² + ...
template <class P, size_t count>
[[gnu::always_inline]] inline P polynomial(P x, const std::array<LaneOf<P>, count>& c) {
  P sum = broadcast(c[count - 1]);
#pragma GCC unroll 16
  for (size_t i = 2; i <= count; ++i) sum = multiply_add(sum, x, broadcast(c[count - i]));
  return sum;
}

/// A float32 function worked out in float64, half of the lanes at a time: shorter than guarding each rounding.
template <class Function, class... Packets>
[[gnu::always_inline]] inline Packet<float> in_doubles(Function function, Packets... x) {
  using Half = VectorOf<float, lanes<double>>::type;
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    const auto low = [](Packet<float> all) { return __builtin_shufflevector(all, all, i...); };
    const auto high = [](Packet<float> all) { return __builtin_shufflevector(all, all, (i + lanes<double>)...); };
    const auto of = [&](auto half) {
      return __builtin_convertvector(function(__builtin_convertvector(half(x), Packet<double>)...), Half);
    };
    return __builtin_shufflevector(of(low), of(high), i..., (i + lanes<double>)...);
  }(std::make_integer_sequence<int, lanes<double>>{});
}

/// `result`, but `exact(lane)` in the few lanes where its formula does not hold.
template <class P, class Exact>
[[gnu::always_inline]] inline P mended(P result, MaskOf<P> is_wrong, Exact exact) {
  if (fold_lanes(is_wrong, [](auto a, auto b) { return a | b; })[0]) [[unlikely]] {
    for (int lane = 0; lane < lanes<LaneOf<P>>; ++lane) {
      if (is_wrong[lane]) result[lane] = exact(lane);
    }
  }
  return result;
}

template <class T>
struct FloatFormat {
  static constexpr bool single = sizeof(T) == 4;
  static constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  static constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
  /// Adding this rounds a small number to an integer, and leaves that integer in the sum's low bits.
  static constexpr T rounder = T(int64_t{3} << (fraction_bits - 1));
  /// ln 2 in two parts. The first is short enough that its product with an exponent is exact.
  static constexpr T ln2_high = single ? 0x1.62ep-1 : 0x1.62e42feep-1;
  static constexpr T ln2_low = single ? std::numbers::ln2 - ln2_high : 0x1.a39ef35793c76p-33;

  /// (eʳ - 1 - r) / r² = 1/2! + r/3! + ...
  static constexpr auto exp_series = [] {
    std::array<T, single ? 6 : 12> terms;
    double factorial = 1;
    for (size_t i = 0; i < terms.size(); ++i) terms[i] = 1 / (factorial *= i + 2);
    return terms;
  }();
  /// (2 atanh s - 2s) / s³ = 2/3 + 2s²/5 + ...
  static constexpr auto atanh_series = [] {
    std::array<T, single ? 4 : 10> terms;
    for (size_t i = 0; i < terms.size(); ++i) terms[i] = 2.0 / (2 * i + 3);
    return terms;
  }();
};

/// 2ⁿ, for a whole n in the range of normal numbers.
template <class P>
[[gnu::always_inline]] inline P power_of_two(P n) {
  using Format = FloatFormat<LaneOf<P>>;
  return P(BitsOf<P>(n + (Format::rounder + Format::bias)) << Format::fraction_bits);
}

/// x 2ⁿ, rounded once, also where the result overflows or is denormal.
template <class P>
[[gnu::always_inline]] inline P times_power_of_two(P x, P n) {
  using Format = FloatFormat<LaneOf<P>>;
#ifdef __AVX512F__
  return Format::single ? P(_mm512_scalef_ps(__m512(x), __m512(n))) : P(_mm512_scalef_pd(__m512d(x), __m512d(n)));
#else
  const P half = multiply_add(n, constant<P>(0.5), broadcast(Format::rounder)) - Format::rounder;
  return x * power_of_two(half) * power_of_two(n - half);
#endif
}

/// eˣ = 2ⁿ (1 + excess)
template <class P>
struct SplitExp {
  P n;
  P excess;

  [[gnu::always_inline]] explicit SplitExp(P x) {
    using Format = FloatFormat<LaneOf<P>>;
    n = multiply_add(x, constant<P>(std::numbers::log2e), broadcast(Format::rounder)) - Format::rounder;
    const P r = multiply_add(n, broadcast(-Format::ln2_low), multiply_add(n, broadcast(-Format::ln2_high), x));
    excess = multiply_add(r * r, polynomial(r, Format::exp_series), r);
  }
};

/// Exactly 0 at -inf.
template <class P>
[[gnu::always_inline]] inline P packet_exp(P x) {
  constexpr bool single = sizeof(LaneOf<P>) == 4;
  // Zero is chosen and not computed: an underflow is slow on many processors, and a masked softmax is full of them.
  const auto vanishes = x < constant<P>(single ? -104 : -746);
  const SplitExp<P> split(vanishes ? P{} : at_most(x, single ? 89 : 710));
  return vanishes ? P{} : times_power_of_two(split.excess + 1, split.n);
}

/// The same, to the bit, for an x that is not positive. It need not guard against overflow.
template <class P>
[[gnu::always_inline]] inline P exp_of_negative(P x) {
  const auto vanishes = x < constant<P>(sizeof(LaneOf<P>) == 4 ? -104 : -746);
  const SplitExp<P> split(vanishes ? P{} : x);
  // The first product is exact, so a denormal result is rounded once.
  return vanishes ? P{} : (split.excess + 1) * power_of_two(split.n + 64) * LaneOf<P>(0x1p-64);
}

template <class P>
[[gnu::always_inline]] inline P packet_log(P x) {
  using T = LaneOf<P>;
  using Format = FloatFormat<T>;
  using Bits = BitsOf<P>;
  const auto denormal = x < std::numeric_limits<T>::min();
  // x = 2ⁿ (1 + f), with 1 + f between √½ and √2.
  const Bits lowest = Bits(constant<P>(std::numbers::sqrt2 / 2));
  const Bits shifted = Bits(denormal ? x * T(0x1p60) : x) + (Bits(constant<P>(1)) - lowest);
  const P f = P((shifted & (Bits(broadcast(std::numeric_limits<T>::min())) - 1)) + lowest) - 1;
  const P biased = P((shifted >> Format::fraction_bits) + Bits(broadcast(Format::rounder))) - Format::rounder;
  const P n = biased - (denormal ? constant<P>(Format::bias + 60) : constant<P>(Format::bias));
  // log(1 + f) = 2 atanh s, where s = f / (2 + f) and so 2s = f - sf.
  const P s = f / (f + 2);
  const P correction = s * multiply_add(s * s, polynomial(s * s, Format::atanh_series), -f);
  const P result =
      multiply_add(n, broadcast(Format::ln2_high), f + multiply_add(n, broadcast(Format::ln2_low), correction));
  const P not_positive = x == 0 ? broadcast(-infinity<T>) : broadcast(std::numeric_limits<T>::quiet_NaN());
  return x > 0 ? (x == infinity<T> ? x : result) : not_positive;
}

/// tanh |x| = m / (m + 2), where m = e^(2|x|) - 1.
template <class P>
[[gnu::always_inline]] inline P packet_tanh(P x) {
  const SplitExp<P> split(at_most(packet_abs(x), 20) * 2);
  const P scale = power_of_two(split.n);
  const P m = multiply_add(scale, split.excess, scale - 1);
  return with_sign_of(x, m / (m + 2));
}

template <class P>
[[gnu::always_inline]] inline P packet_sigmoid(P x) {
  const P small = exp_of_negative(-packet_abs(x));
  return (x < 0 ? small : constant<P>(1)) / (small + 1);
}

/// The standard normal distribution at x, in float32. Both values keep their relative accuracy far into the tail.
struct PacketNormal {
  Packet<float> density;
  Packet<float> cumulative;

  [[gnu::always_inline]] explicit PacketNormal(Packet<float> x) {
    using P = Packet<float>;
    // The tail beyond a is e^(-a²/2) t p(t), where t = 1 / (1 + 5a/16); p interpolates at Chebyshev nodes for a ≤ 15.
    static constexpr std::array p = {0.124664947f,   0.124761008f,  0.111771382f,  0.0907261148f, 0.0533713587f,
                                     0.00210329983f, 0.0680073872f, -0.145874426f, 0.0890132934f, -0.0185443684f};
    const P a = at_most(packet_abs(x), 15);
    // The exponential would magnify the rounding of a², so that is found from a 12-bit part of a, and undone.
    const P square = a * a, high = P(BitsOf<P>(a) & 0xfffff000);
    const P rounding = multiply_add(a - high, a + high, multiply_add(high, high, -square));
    const P rough = exp_of_negative(square * -0.5f);
    const P bell = multiply_add(rough, rounding * -0.5f, rough);
    const P t = 1 / multiply_add(a, constant<P>(0.3125), constant<P>(1));
    const P tail = bell * (t * polynomial(t, p));
    density = bell * constant<P>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    cumulative = x < 0 ? tail : 1 - tail;
  }
};

[[gnu::always_inline]] inline Packet<float> packet_erf(Packet<float> x) {
  // erf(x) / x as a polynomial in x², interpolated at Chebyshev nodes for |x| ≤ 1.
  static constexpr std::array p = {1.12837911f,    -0.37612626f,    0.112835944f,   -0.0268542115f,
                                   0.00518908724f, -0.00080168643f, 7.87587487e-05f};
  const Packet<float> a = packet_abs(x);
  const Packet<float> beyond = PacketNormal(at_most(a, 5) * -std::numbers::sqrt2_v<float>).cumulative;
  return with_sign_of(x, a < 1 ? a * polynomial(a * a, p) : 1 - 2 * beyond);
}

}  // namespace topcell::kernels
