#include "kernels/layout/convert.h"

#include <bit>
#include <cmath>
#include <limits>

namespace topcell::kernels {
namespace {

constexpr uint32_t float_sign = 0x8000'0000;
constexpr uint32_t float_infinity = 0x7f80'0000;

// Drops the low bits, rounding to nearest and halves to even.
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
int64_t saturate(T x) {
  using Limits = std::numeric_limits<int64_t>;
  if (x > T(-0x1p63) && x < T(0x1p63)) return static_cast<int64_t>(x);
  if (std::isnan(x)) return 0;
  return x < 0 ? Limits::min() : Limits::max();
}

// As in PyTorch, a 16-bit float is reached through float32.
template <class To, class From>
To convert(From x) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(x.value());
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return static_cast<To>(saturate(x));
  } else {
    return static_cast<To>(x);
  }
}

// A fixed count and no overlap let the compiler vectorise at -O2.
template <int count, class To, class From>
void convert_block(To* __restrict out, const From* __restrict in) {
  for (int i = 0; i < count; ++i) out[i] = convert<To>(in[i]);
}

template <class To, class From>
void convert_loop(void* to, const void* const* inputs, unsigned repeated, int64_t count) {
  constexpr int block = 16;
  auto* out = static_cast<To*>(to);
  const auto* in = static_cast<const From*>(inputs[0]);
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<To> && std::is_arithmetic_v<From>) {
    // Compilers do not vectorise loads of bool.
    using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
    for (; !repeated && i + block <= count; i += block) {
      convert_block<block>(out + i, reinterpret_cast<const Stored*>(in) + i);
    }
  }
  for (; i < count; ++i) out[i] = convert<To>(in[repeated ? 0 : i]);
}

template <class Body>
MapLoop with_stored_type(DType dtype, Body body) {
  if (dtype == float16) return body.template operator()<Float16>();
  if (dtype == bfloat16) return body.template operator()<Bfloat16>();
  return with_type(dtype, body);
}

}  // namespace

MapLoop conversion_loop(DType to, DType from) {
  return with_stored_type(to, [&]<class To>() {
    return with_stored_type(from, []<class From>() -> MapLoop {
      if constexpr (!std::is_same_v<To, From>) return convert_loop<To, From>;
      return nullptr;
    });
  });
}

}  // namespace topcell::kernels
