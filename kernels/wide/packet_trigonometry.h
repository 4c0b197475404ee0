#pragma once

#include "kernels/wide/packet_math.h"

namespace topcell::kernels {

/// The products of the first two parts with a count of up to 20 bits are exact.
inline constexpr double pi_high = 0x1.921fb544p+1, pi_middle = 0x1.0b4611a6p-33, pi_low = 0x1.3198a2e037073p-68;

/// sin(angle + shift π), for a shift of 0 or ½ and an angle of up to `farthest_angle`, from that many terms.
template <size_t terms>
[[gnu::always_inline]] inline Packet<double> shifted_sine(Packet<double> angle, double shift) {
  using P = Packet<double>;
  constexpr double rounder = FloatFormat<double>::rounder;
  // (sin(r) / r - 1) / r² = -1/3! + r²/5! - ...
  static constexpr auto series = [] {
    std::array<double, terms> coefficients;
    double term = 1;
    for (size_t i = 0; i < terms; ++i) coefficients[i] = term /= -static_cast<double>((2 * i + 2) * (2 * i + 3));
    return coefficients;
  }();
  // angle + shift π = n π + r, where |r| ≤ π/2. An odd n turns the sign.
  const P rounded = multiply_add(angle, constant<P>(std::numbers::inv_pi), broadcast(shift)) + rounder;
  const P turns = rounded - rounder - shift;
  P r = angle;
  for (const double part : {pi_high, pi_middle, pi_low}) r = multiply_add(turns, broadcast(-part), r);
  const P size = packet_abs(r), square = r * r;
  const P sine = with_sign_of(r, at_most(multiply_add(size * square, polynomial(square, series), size), 1));
  return P(BitsOf<P>(sine) ^ BitsOf<P>(rounded) << 63);
}

inline constexpr int farthest_angle = 1'000'000;

template <class P>
[[gnu::always_inline]] inline P sine_or_cosine(P x, double shift, double (*exact)(double)) {
  P result;
  if constexpr (sizeof(LaneOf<P>) == 4) {
    result = in_doubles([=](Packet<double> angle) { return shifted_sine<6>(angle, shift); }, x);
  } else {
    result = shifted_sine<10>(x, shift);
  }
  return mended(result, packet_abs(x) > farthest_angle, [&](int lane) { return exact(x[lane]); });
}

template <class P>
[[gnu::always_inline]] inline P packet_sin(P x) {
  return sine_or_cosine(x, 0, [](double far) { return __builtin_sin(far); });
}

template <class P>
[[gnu::always_inline]] inline P packet_cos(P x) {
  return sine_or_cosine(x, 0.5, [](double far) { return __builtin_cos(far); });
}

/// atan(y / x) for an x that is not negative. This and the next two are as accurate as float32 needs.
[[gnu::always_inline]] inline Packet<double> short_atan(Packet<double> y, Packet<double> x) {
  using P = Packet<double>;
  // atan(r) / r = 1 - r²/3 + r⁴/5 - ...
  static constexpr std::array series = {1.0,       -1.0 / 3, 1.0 / 5,   -1.0 / 7, 1.0 / 9,
                                        -1.0 / 11, 1.0 / 13, -1.0 / 15, 1.0 / 17};
  // Turning back by 0, π/4 or π/2 leaves |r| ≤ tan(π/8).
  const P size = packet_abs(y);
  const auto is_flat = size<x*(std::numbers::sqrt2 - 1), is_steep = size> x * (std::numbers::sqrt2 + 1);
  const P r = (is_flat ? size : is_steep ? -x : size - x) / (is_flat ? x : is_steep ? size : size + x);
  const P turn = is_flat ? P{} : is_steep ? constant<P>(std::numbers::pi / 2) : constant<P>(std::numbers::pi / 4);
  return with_sign_of(y, multiply_add(r, polynomial(r * r, series), turn));
}

[[gnu::always_inline]] inline Packet<double> short_asin(Packet<double> x) {
  return short_atan(x, square_root(1 - x * x));
}

[[gnu::always_inline]] inline Packet<double> short_acos(Packet<double> x) {
  const Packet<double> angle = short_atan(square_root(1 - x * x), packet_abs(x));
  return x < 0 ? std::numbers::pi - angle : angle;
}

}  // namespace topcell::kernels
