#pragma once

#include "kernels/wide/packet_math.h"

// float32 functions that are worked out in float64, which is shorter than guarding each rounding.

namespace topcell::kernels {

/// `function` of each half of the lanes, as doubles.
template <class Function>
[[gnu::always_inline]] inline Packet<float> in_doubles(Packet<float> x, Function function) {
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    using Half = VectorOf<float, lanes<double>>::type;
    const auto of = [&](Half half) {
      return __builtin_convertvector(function(__builtin_convertvector(half, Packet<double>)), Half);
    };
    return __builtin_shufflevector(of(__builtin_shufflevector(x, x, i...)),
                                   of(__builtin_shufflevector(x, x, (i + lanes<double>)...)), i...,
                                   (i + lanes<double>)...);
  }(std::make_integer_sequence<int, lanes<double>>{});
}

/// sin(x + shift π), for a shift of 0 or ½.
[[gnu::always_inline]] inline Packet<float> shifted_sine(Packet<float> x, double shift) {
  using Format = FloatFormat<double>;
  using P = Packet<double>;
  // The product of the first part with a count of up to 21 bits is exact.
  constexpr double pi_high = 0x1.921fb544p+1, pi_low = 0x1.0b4611a626331p-33, largest = 1e6;
  // sin(r) / r = 1 - r²/3! + r⁴/5! - ...
  static constexpr std::array series = {1.0,          -1.0 / 6,        1.0 / 120,       -1.0 / 5040,
                                        1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800};
  Packet<float> result = in_doubles(x, [=](P angle) {
    // angle + shift π = n π + r, where |r| ≤ π/2. An odd n turns the sign.
    const P rounded = multiply_add(angle, constant<P>(std::numbers::inv_pi), broadcast(shift)) + Format::rounder;
    const P turns = rounded - Format::rounder - shift;
    const P r = multiply_add(turns, broadcast(-pi_low), multiply_add(turns, broadcast(-pi_high), angle));
    return P(BitsOf<P>(r * polynomial(r * r, series)) ^ BitsOf<P>(rounded) << 63);
  });
  const auto is_far = packet_abs(x) > static_cast<float>(largest);
  if (fold_lanes(is_far, [](auto a, auto b) { return a | b; })[0]) [[unlikely]] {
    for (int lane = 0; lane < lanes<float>; ++lane) {
      if (is_far[lane]) result[lane] = shift == 0 ? __builtin_sinf(x[lane]) : __builtin_cosf(x[lane]);
    }
  }
  return result;
}

}  // namespace topcell::kernels
