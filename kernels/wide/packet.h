#pragma once

// GCC 12 finds uninitialised values inside its own intrinsics.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#ifdef __AVX2__
#include <immintrin.h>
#endif
#include <Eigen/Core>
#pragma GCC diagnostic pop

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace topcell::kernels {

/// The size of this build's vector registers, and their number.
inline constexpr int packet_bytes = sizeof(Eigen::internal::packet_traits<float>::type);
inline constexpr int packet_registers = packet_bytes == 64 ? 32 : 16;
static_assert(packet_bytes >= 16, "Eigen has no vector instructions for this processor");

/// The elements in a packet.
template <class T>
inline constexpr int lanes = packet_bytes / sizeof(T);

template <class T, int count>
struct VectorOf {
  using type [[gnu::vector_size(count * sizeof(T))]] = T;
};

/// One register of `T`, with the compiler's vector operators: `a * b + 1`, `a < b ? a : b`, `a[lane]`.
template <class T>
using Packet = typename VectorOf<T, lanes<T>>::type;

/// The element type of a packet.
template <class P>
using LaneOf = std::remove_cvref_t<decltype(std::declval<P>()[0])>;

/// The result of comparing two packets: signed integers of the same width, all ones or all zeros.
template <class P>
using MaskOf = decltype(P{} < P{});

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();

/// Calls `body(i)` for each i, unrolled so that an array indexed by `i` can live in registers.
template <int count, class Body>
[[gnu::always_inline]] inline void unrolled(Body body) {
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) body(i);
}

/// A packet with `value` in every lane.
template <class T>
[[gnu::always_inline]] inline Packet<T> broadcast(T value) {
  return value - Packet<T>{};
}

/// 0, 1, 2 and so on, to compare with a count.
template <class P>
[[gnu::always_inline]] inline MaskOf<P> lane_numbers() {
  return []<int... i>(std::integer_sequence<int, i...>) {
    return MaskOf<P>{i...};
  }(std::make_integer_sequence<int, lanes<LaneOf<P>>>{});
}

/// Loads and stores need no alignment, so that no result depends on an address.
template <class T>
[[gnu::always_inline]] inline Packet<T> load(const T* from) {
  Packet<T> packet;
  std::memcpy(&packet, from, sizeof packet);
  return packet;
}

template <class T>
[[gnu::always_inline]] inline void store(T* to, Packet<T> packet) {
  using Unaligned [[gnu::vector_size(packet_bytes), gnu::aligned(alignof(T))]] = T;
  *reinterpret_cast<Unaligned*>(to) = packet;
}

/// Asks for an element's cache line to be brought to the second-level cache.
[[gnu::always_inline]] inline void prefetch(const void* element) { __builtin_prefetch(element, 0, 2); }

template <class T>
[[gnu::always_inline]] inline Packet<T> load_one_by_one(const T* from, int64_t count, T padding) {
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    return Packet<T>{(i < count ? from[i] : padding)...};
  }(std::make_integer_sequence<int, lanes<T>>{});
}

template <class T>
[[gnu::noinline, gnu::cold]] Packet<T> load_at_page_end(const T* from, int64_t count, T padding) {
  return load_one_by_one(from, count, padding);
}

/// The first `count` elements, from 0 to `lanes<T>`, and `padding` in the other lanes. Nothing beyond is read.
template <class T>
[[gnu::always_inline]] inline Packet<T> load_first(const T* from, int64_t count, std::type_identity_t<T> padding = 0) {
  static_assert(sizeof(T) >= 4);
#if defined(__AVX512F__)
  const auto words = static_cast<__mmask16>((1u << count * (sizeof(T) / 4)) - 1);
  return Packet<T>(_mm512_mask_loadu_ps(__m512(broadcast(padding)), words, from));
#elif defined(__AVX2__)
  using P = Packet<T>;
  // qemu reads the masked lanes too, so they must lie in a page that is sure to be there.
  if (count == 0 || reinterpret_cast<uintptr_t>(from) % 4096 > 4096 - packet_bytes) [[unlikely]] {
    return load_at_page_end(from, count, padding);
  }
  const MaskOf<P> wanted = lane_numbers<P>() < static_cast<LaneOf<MaskOf<P>>>(count);
  return wanted ? P(_mm256_maskload_ps(reinterpret_cast<const float*>(from), __m256i(wanted))) : broadcast(padding);
#else
  return load_one_by_one(from, count, padding);
#endif
}

/// Writes the first `count` lanes, from 0 to `lanes<T>`.
template <class T>
[[gnu::always_inline]] inline void store_first(T* to, Packet<T> packet, int64_t count) {
  static_assert(sizeof(T) >= 4);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1u << count * (sizeof(T) / 4)) - 1), __m512(packet));
#elif defined(__AVX2__)
  // A masked store is microcoded on AMD's processors, so this writes a half, a quarter and an eighth.
  if (count == lanes<T>) return store(to, packet);
  const int64_t words = count * (sizeof(T) / 4);
  auto* next = reinterpret_cast<char*>(to);
  __m128 rest = _mm256_castps256_ps128(__m256(packet));
  if (words & 4) {
    std::memcpy(std::exchange(next, next + 16), &rest, 16);
    rest = _mm256_extractf128_ps(__m256(packet), 1);
  }
  if (words & 2) {
    _mm_storeu_si64(std::exchange(next, next + 8), __m128i(rest));
    rest = _mm_movehl_ps(rest, rest);
  }
  if (words & 1) std::memcpy(next, &rest, 4);
#else
  [&]<int... i>(std::integer_sequence<int, i...>) {
    ((i < count ? void(to[i] = packet[i]) : void()), ...);
  }(std::make_integer_sequence<int, lanes<T>>{});
#endif
}

/// The same register, as the type that Eigen's packet functions take.
template <class P>
[[gnu::always_inline]] inline auto to_eigen(P packet) {
  return typename Eigen::internal::packet_traits<LaneOf<P>>::type(packet);
}

/// a * b + c, rounded once where the instruction set can.
template <class P>
[[gnu::always_inline]] inline P multiply_add(P a, P b, P c) {
  return P(Eigen::internal::pmadd(to_eigen(a), to_eigen(b), to_eigen(c)));
}

/// Correctly rounded. Eigen's own is an estimate on x86, and wrong at infinity and for denormals.
template <class P>
[[gnu::always_inline]] inline P square_root(P x) {
  [[maybe_unused]] constexpr bool single = sizeof(LaneOf<P>) == 4;
#if defined(__AVX512F__)
  return single ? P(_mm512_sqrt_ps(__m512(x))) : P(_mm512_sqrt_pd(__m512d(x)));
#elif defined(__AVX__)
  return single ? P(_mm256_sqrt_ps(__m256(x))) : P(_mm256_sqrt_pd(__m256d(x)));
#elif defined(__SSE2__)
  return single ? P(_mm_sqrt_ps(__m128(x))) : P(_mm_sqrt_pd(__m128d(x)));
#else
  return P(Eigen::internal::psqrt(to_eigen(x)));
#endif
}

template <class P>
[[gnu::always_inline]] inline MaskOf<P> is_nan(P x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// The larger of each pair, or NaN if either is.
template <class P>
[[gnu::always_inline]] inline P maximum(P a, P b) {
  const P larger = a > b ? a : b;
  return is_nan(a) ? a : larger;
}

/// The smaller of each pair, or NaN if either is.
template <class P>
[[gnu::always_inline]] inline P minimum(P a, P b) {
  const P smaller = a < b ? a : b;
  return is_nan(a) ? a : smaller;
}

/// weight · term, but 0 where the weight is 0, whatever the term is.
template <class P>
[[gnu::always_inline]] inline P weighed(P weight, P term) {
  return weight == 0 ? P{} : weight * term;
}

/// Lane i of the result is element `source(i)` of a and b, taken as one array. `source` captures nothing.
template <class Vector, class Source>
[[gnu::always_inline]] inline Vector shuffled(Vector a, Vector b, Source /*source*/) {
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    return __builtin_shufflevector(a, b, Source{}(i)...);
  }(std::make_integer_sequence<int, sizeof(Vector) / sizeof(LaneOf<Vector>)>{});
}

/// Combines all lanes by halves, in a fixed order, and leaves the result in lane 0.
template <class P, class Combine, int distance = lanes<LaneOf<P>> / 2>
[[gnu::always_inline]] inline P fold_lanes(P packet, Combine combine) {
  if constexpr (distance == 0) {
    return packet;
  } else {
    const P partner = shuffled(packet, packet, [](int i) { return i ^ distance; });
    return fold_lanes<P, Combine, distance / 2>(combine(packet, partner), combine);
  }
}

template <class P>
[[gnu::always_inline]] inline LaneOf<P> sum_of_lanes(P packet) {
  return fold_lanes(packet, [](P a, P b) { return a + b; })[0];
}

/// A whole packet of an array, at element `at`.
template <class T>
struct WholePacket {
  int64_t at;
  static constexpr int64_t count = lanes<T>;

  [[gnu::always_inline]] Packet<T> load(const T* array, T = 0) const { return kernels::load(array + at); }
  [[gnu::always_inline]] void store(T* array, Packet<T> packet) const { kernels::store(array + at, packet); }
};

/// The last `count` elements of an array, which do not fill a packet.
template <class T>
struct PartPacket {
  int64_t at;
  int64_t count;

  [[gnu::always_inline]] Packet<T> load(const T* array, T padding = 0) const {
    return load_first(array + at, count, padding);
  }
  [[gnu::always_inline]] void store(T* array, Packet<T> packet) const { store_first(array + at, packet, count); }
};

/// Calls `body(cursor)` for each packet of `count` elements. One generic body serves the tail too, with the same bits.
template <class T, class Body>
[[gnu::always_inline]] inline void for_packets(int64_t count, Body body) {
  int64_t at = 0;
  for (; at + lanes<T> <= count; at += lanes<T>) body(WholePacket<T>{at});
  if (at < count) body(PartPacket<T>{at, count - at});
}

}  // namespace topcell::kernels
