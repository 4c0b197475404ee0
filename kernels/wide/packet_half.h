#pragma once

// Loads of 16-bit floats into packets of `float`.

#include "kernels/layout/half.h"
#include "kernels/wide/packet.h"

namespace topcell::kernels {

/// The bits of each element, in the low half of a lane.
[[gnu::always_inline]] inline Packet<uint32_t> load_half_bits(const void* from) {
  VectorOf<uint16_t, lanes<float>>::type stored;
  std::memcpy(&stored, from, sizeof stored);
  // GCC would convert each half of a wide register by itself.
#if defined(__AVX512F__)
  return Packet<uint32_t>(_mm512_cvtepu16_epi32(__m256i(stored)));
#elif defined(__AVX2__)
  return Packet<uint32_t>(_mm256_cvtepu16_epi32(__m128i(stored)));
#else
  return __builtin_convertvector(stored, Packet<uint32_t>);
#endif
}

[[gnu::always_inline]] inline Packet<float> load_widened(const Bfloat16* from) {
  return Packet<float>(load_half_bits(from) << 16);
}

[[gnu::always_inline]] inline Packet<float> load_widened(const Float16* from) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(__AVX2__) && defined(__F16C__)
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    return Packet<float>{from[i].value()...};
  }(std::make_integer_sequence<int, lanes<float>>{});
#endif
}

/// `cursor.load(array)`, also for an array of halves.
template <class Cursor, class Stored>
[[gnu::always_inline]] inline auto load_widened(const Cursor& cursor, const Stored* array) {
  if constexpr (!Half<Stored>) {
    return cursor.load(array);
  } else if constexpr (std::is_same_v<Cursor, WholePacket<float>>) {
    return load_widened(array + cursor.at);
  } else {
    Packet<float> packet{};
    for (int64_t i = 0; i < cursor.count; ++i) packet[i] = array[cursor.at + i].value();
    return packet;
  }
}

}  // namespace topcell::kernels
