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
  if constexpr (packet_bytes == 64) return vanishes ? P{} : times_power_of_two(split.excess + 1, split.n);
  // The first product is exact, so a denormal result is rounded once.
  return vanishes ? P{} : (split.excess + 1) * power_of_two(split.n + 64) * LaneOf<P>(0x1p-64);
}

/// x = 2ⁿ (1 + f), with 1 + f between √½ and √2, for a positive and finite x.
template <class P>
struct SplitLog {
  P n;
  P f;

  [[gnu::always_inline]] static SplitLog of(P x) {
    using T = LaneOf<P>;
    using Format = FloatFormat<T>;
    using Bits = BitsOf<P>;
    const auto denormal = x < std::numeric_limits<T>::min();
    const Bits lowest = Bits(constant<P>(std::numbers::sqrt2 / 2));
    const Bits shifted = Bits(denormal ? x * T(0x1p60) : x) + (Bits(constant<P>(1)) - lowest);
    const P biased = P((shifted >> Format::fraction_bits) + Bits(broadcast(Format::rounder))) - Format::rounder;
    return {biased - (denormal ? constant<P>(Format::bias + 60) : constant<P>(Format::bias)),
            P((shifted & (Bits(broadcast(std::numeric_limits<T>::min())) - 1)) + lowest) - 1};
  }

  /// log(1 + f) - f. The logarithm is 2 atanh s, where s = f / (2 + f) and so 2s = f - sf.
  [[gnu::always_inline]] P correction() const {
    const P s = f / (f + 2);
    return s * multiply_add(s * s, polynomial(s * s, FloatFormat<LaneOf<P>>::atanh_series), -f);
  }

  [[gnu::always_inline]] P log() const {
    using Format = FloatFormat<LaneOf<P>>;
    return multiply_add(n, broadcast(Format::ln2_high), f + multiply_add(n, broadcast(Format::ln2_low), correction()));
  }
};

/// A logarithm of x to any base, given its `usual` value for a positive and finite x.
template <class P>
[[gnu::always_inline]] inline P log_at_any(P x, P usual) {
  using T = LaneOf<P>;
  const P not_positive = x == 0 ? broadcast(-infinity<T>) : broadcast(std::numeric_limits<T>::quiet_NaN());
  return x > 0 ? (x == infinity<T> ? x : usual) : not_positive;
}

template <class P>
[[gnu::always_inline]] inline P packet_log(P x) {
  return log_at_any(x, SplitLog<P>::of(x).log());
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

/// The normal distribution's tail beyond a is e^(-a²/2) t p(t), where t = 1 / (1 + 5a/16). This is p, interpolated at
/// Chebyshev nodes for a ≤ 15.
[[gnu::always_inline]] inline Packet<float> normal_tail_factor(Packet<float> t) {
  static constexpr std::array p = {0.124664947f,   0.124761008f,  0.111771382f,  0.0907261148f, 0.0533713587f,
                                   0.00210329983f, 0.0680073872f, -0.145874426f, 0.0890132934f, -0.0185443684f};
  return polynomial(t, p);
}

/// The same for a ≤ 39, in powers of u = t - ½. The two halves are summed side by side, which shortens the wait.
[[gnu::always_inline]] inline Packet<double> normal_tail_factor(Packet<double> t) {
  static constexpr std::array low = {0.22996496164366353,   0.33362762606489094,   0.3323006962812762,
                                     0.18508554839000563,   -0.008101572133235672, -0.08285828916413436,
                                     -0.014564920100484168, 0.045817371105318826,  0.007073671924819778,
                                     -0.03218056917332891,  0.0031729837025985725, 0.02370273758812621};
  static constexpr std::array high = {
      -0.01286844925100671, -0.013595689485396122, 0.019355059161769245, -6.175677167908115e-06, -0.018638431646661385,
      0.014195995674137409, 0.008362109583546521,  -0.02168429452087599, 0.006546548441984782,   0.01679179739721879,
      -0.01332865551978804, -0.005308278126152944, 0.00659397625205028};
  const Packet<double> u = t - 0.5, cube = u * u * u, sixth = cube * cube;
  return multiply_add(sixth * sixth, polynomial(u, high), polynomial(u, low));
}

/// The standard normal distribution at x. Both values keep their relative accuracy far into the tail.
template <class P>
struct PacketNormal {
  P density;
  P cumulative;

  [[gnu::always_inline]] explicit PacketNormal(P x) {
    constexpr bool single = sizeof(LaneOf<P>) == 4;
    const P a = at_most(packet_abs(x), single ? 15 : 39);
    // The exponential would magnify the rounding of a², so that is found from half of the digits of a, and undone.
    constexpr int dropped_bits = single ? 12 : 27;
    const P square = a * a, high = P(BitsOf<P>(a) >> dropped_bits << dropped_bits);
    const P rounding = multiply_add(a - high, a + high, multiply_add(high, high, -square));
    const P rough = exp_of_negative(square * constant<P>(-0.5));
    const P bell = multiply_add(rough, rounding * constant<P>(-0.5), rough);
    const P t = 1 / multiply_add(a, constant<P>(0.3125), constant<P>(1));
    const P tail = bell * (t * normal_tail_factor(t));
    density = bell * constant<P>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    cumulative = x < 0 ? tail : 1 - tail;
  }
};

/// erf(x) / x as a polynomial in x², interpolated at Chebyshev nodes for |x| ≤ 1.
[[gnu::always_inline]] inline Packet<float> erf_near_zero(Packet<float> x) {
  static constexpr std::array p = {1.12837911f,    -0.37612626f,    0.112835944f,   -0.0268542115f,
                                   0.00518908724f, -0.00080168643f, 7.87587487e-05f};
  return x * polynomial(x * x, p);
}

/// The same of erf(x) / x - 1.
[[gnu::always_inline]] inline Packet<double> erf_near_zero(Packet<double> x) {
  static constexpr std::array p = {0.12837916709551256,     -0.37612638903183543,   0.11283791670945006,
                                   -0.02686617064323777,    0.0052239776071164225,  -0.0008548325975389692,
                                   0.00012055294904839707,  -1.492473690741966e-05, 1.6447424703317362e-06,
                                   -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10};
  return multiply_add(x, polynomial(x * x, p), x);
}

template <class P>
[[gnu::always_inline]] inline P packet_erf(P x) {
  const P a = packet_abs(x);
  const P beyond = PacketNormal(at_most(a, 6) * constant<P>(-std::numbers::sqrt2)).cumulative;
  return with_sign_of(x, a < 1 ? erf_near_zero(a) : 1 - 2 * beyond);
}

}  // namespace topcell::kernels
