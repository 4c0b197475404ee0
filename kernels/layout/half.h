#pragma once

// The two 16-bit floats, as they are stored.

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace topcell::kernels {

inline constexpr uint32_t float_sign = 0x8000'0000;
inline constexpr uint32_t float_infinity = 0x7f80'0000;

/// Drops the low bits, rounding to nearest and halves to even.
constexpr uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1 << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

struct Bfloat16 {
  uint16_t bits;

  explicit Bfloat16(float x) : bits(std::isnan(x) ? 0x7fc0 : round_off(std::bit_cast<uint32_t>(x), 16)) {}
  float value() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

struct Float16 {
  static constexpr uint32_t infinity = 0x7c00, smallest_normal = 0x0400;
  static constexpr int dropped_bits = 13;
  static constexpr uint32_t bias_difference = (127 - 15) << 23;
  uint16_t bits;

  explicit Float16(float x) {
    const uint32_t all = std::bit_cast<uint32_t>(x), magnitude = all & ~float_sign;
    const float size = std::bit_cast<float>(magnitude);
    // Floats from ½ to 1 are 2⁻²⁴ apart, as float16 denormals are, so the addition does their rounding.
    const uint32_t denormal = std::bit_cast<uint32_t>(size + 0.5f) - std::bit_cast<uint32_t>(0.5f);
    const uint32_t finite = size < 0x1p-14f ? denormal : round_off(magnitude - bias_difference, dropped_bits);
    bits = (all & float_sign) >> 16 | (std::isnan(x) ? 0x7e00 : size >= 0x1p16f ? infinity : finite);
  }

  float value() const {
    const uint32_t magnitude = bits & 0x7fff, widened = magnitude << dropped_bits;
    const uint32_t finite =
        magnitude < smallest_normal ? std::bit_cast<uint32_t>(magnitude * 0x1p-24f) : widened + bias_difference;
    return std::bit_cast<float>((uint32_t{bits} << 16 & float_sign) |
                                (magnitude >= infinity ? widened | float_infinity : finite));
  }
};

template <class T>
concept Half = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

}  // namespace topcell::kernels
