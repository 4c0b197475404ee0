// Loops of a fixed length over integers and exactly rounded arithmetic: compilers vectorise them, and every
// instruction set gives the same bits.

#include "kernels/families/random_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace topcell::kernels {
namespace {

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
template <class T>
using Batch = std::array<T, batch_words * 4 / sizeof(T)>;

// The whole product of each lane's lower half and `factor`. Compilers do not find the one instruction that does this.
#if defined(__AVX512F__)
using Lanes [[gnu::vector_size(64)]] = uint64_t;
Lanes wide_product(Lanes x, uint64_t factor) {
  return Lanes(_mm512_maskz_mul_epu32(0xff, __m512i(x), __m512i(Lanes{} + factor)));
}
#elif defined(__AVX2__)
using Lanes [[gnu::vector_size(32)]] = uint64_t;
Lanes wide_product(Lanes x, uint64_t factor) { return Lanes(_mm256_mul_epu32(__m256i(x), __m256i(Lanes{} + factor))); }
#else
using Lanes [[gnu::vector_size(8)]] = uint64_t;
Lanes wide_product(Lanes x, uint64_t factor) { return (x & 0xffffffff) * factor; }
#endif

/// Philox 4x32-10 (Salmon et al., 2011), keyed by the seed, on the counters (block, draw). A batch has words 0 and 1 of
/// each of its blocks, and then words 2 and 3. A word is the lower half of its lane.
Batch<uint64_t> philox(Key key, uint64_t batch) {
  constexpr int blocks = batch_words / 4;
  constexpr int width = sizeof(Lanes) / 8;
  Lanes counter{};
  for (int lane = 0; lane < width; ++lane) counter[lane] = batch * blocks + lane;
  Batch<uint64_t> pairs;
  for (int block = 0; block < blocks; block += width, counter += width) {
    std::array x{counter, counter >> 32, Lanes{} + key.draw, Lanes{} + (key.draw >> 32)};
#pragma GCC unroll 10
    for (uint64_t round = 0; round < 10; ++round) {
      const Lanes p = wide_product(x[0], 0xD2511F53);
      const Lanes q = wide_product(x[2], 0xCD9E8D57);
      x = {(q >> 32) ^ x[1] ^ (key.seed + round * 0x9E3779B9), q,
           (p >> 32) ^ x[3] ^ ((key.seed >> 32) + round * 0xBB67AE85), p};
    }
    const Lanes early = (x[0] & 0xffffffff) | x[1] << 32;
    const Lanes late = (x[2] & 0xffffffff) | x[3] << 32;
    std::memcpy(&pairs[block], &early, sizeof(Lanes));
    std::memcpy(&pairs[blocks + block], &late, sizeof(Lanes));
  }
  return pairs;
}

/// Fills [begin, end) with `convert(words, first)` for each batch that starts at `first`.
template <class T, class Word, class Convert>
void for_batches(T* out, Key key, int64_t begin, int64_t end, const Convert& convert) {
  constexpr int64_t length = std::tuple_size_v<Batch<Word>>;
  for (int64_t first = begin; first < end; first += length) {
    const auto words = std::bit_cast<Batch<Word>>(philox(key, first / length));
    if (end - first >= length) {
      convert(out + first, words, first);
    } else {
      T last[length];
      convert(last, words, first);
      std::memcpy(out + first, last, (end - first) * sizeof(T));
    }
  }
}

/// A multiple of the last digit's unit, in [0, 1).
template <class T>
T fraction(Bits<T> bits) {
  constexpr int digits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<std::make_signed_t<Bits<T>>>(bits >> (8 * sizeof(T) - digits))) /
         static_cast<T>(Bits<T>{1} << digits);
}

/// For a normal x > 0. With x = m 2^e and m near 1, log m = 2 (s + s³/3 + ...), where s = (m - 1) / (m + 1).
template <class T>
T logarithm(T x) {
  constexpr int shift = std::numeric_limits<T>::digits - 1;
  const auto bits = std::bit_cast<std::make_signed_t<Bits<T>>>(x);
  const auto exponent = (bits - std::bit_cast<decltype(bits)>(std::numbers::sqrt2_v<T> / 2)) >> shift;
  const T m = std::bit_cast<T>(bits - (exponent << shift));
  const T s = (m - 1) / (m + 1);
  T series = 0;
#pragma GCC unroll 16
  for (int k = sizeof(T) == 4 ? 9 : 21; k > 0; k -= 2) series = series * (s * s) + T{2} / k;
  return static_cast<int32_t>(exponent) * std::numbers::ln2_v<T> + s * series;
}

/// Taylor's series for |x| <= pi / 2: cos x if `Odd` is 0, and sin(x) / x if it is 1.
template <int Odd, class T>
T wave(T x) {
  T series = 1;
#pragma GCC unroll 16
  for (int k = (sizeof(T) == 4 ? 12 : 22) + Odd; k > 1; k -= 2) series = 1 - series * (x * x * (T{1} / (k * (k - 1))));
  return series;
}

void bits(uint64_t* out, Key key, int64_t begin, int64_t end) {
  for_batches<uint64_t, uint64_t>(out, key, begin, end, [](uint64_t* y, const Batch<uint64_t>& words, int64_t) {
    std::memcpy(y, words.data(), sizeof(words));
  });
}

template <class T>
void uniform(T* out, Key key, int64_t begin, int64_t end) {
  for_batches<T, Bits<T>>(out, key, begin, end, [](T* __restrict y, const Batch<Bits<T>>& words, int64_t) {
    for (size_t i = 0; i < words.size(); ++i) y[i] = fraction<T>(words[i]);
  });
}

/// Box and Muller's method, on half a circle; the lowest bit, which `fraction` leaves, picks the half.
template <class T>
void normal(T* out, Key key, int64_t begin, int64_t end) {
  for_batches<T, Bits<T>>(out, key, begin, end, [](T* __restrict y, const Batch<Bits<T>>& words, int64_t) {
    constexpr size_t half = std::tuple_size_v<Batch<T>> / 2;
    for (size_t i = 0; i < half; ++i) {
      const T length = std::sqrt(-2 * logarithm(1 - fraction<T>(words[i])));
      const T radius = std::bit_cast<T>(std::bit_cast<Bits<T>>(length) ^ (words[i] << (8 * sizeof(T) - 1)));
      const T angle = (fraction<T>(words[half + i]) - T{0.5}) * std::numbers::pi_v<T>;
      y[i] = radius * wave<0>(angle);
      y[half + i] = radius * angle * wave<1>(angle);
    }
  });
}

/// An element is kept if its word is `least_kept` or more.
template <class T>
struct DropoutRule {
  double p;
  uint32_t least_kept = static_cast<uint32_t>(p < 1 ? p * 0x1p32 : 0);
  T scale = static_cast<T>(p < 1 ? 1 / (1 - p) : 0);
  Bits<T> kept_bits = p < 1 ? ~Bits<T>{} : 0;

  /// A dropped element keeps only its sign, so it is 0 even if it was infinite.
  T apply(T x, uint32_t word) const {
    constexpr auto sign_bit = std::bit_cast<Bits<T>>(-T{});
    const Bits<T> mask = (kept_bits & -Bits<T>{word >= least_kept}) | sign_bit;
    return std::bit_cast<T>(std::bit_cast<Bits<T>>(x) & mask) * scale;
  }
};

template <class T>
void dropout(T* out, const T* in, double p, Key key, int64_t begin, int64_t end) {
  const DropoutRule<T> rule{p};
  for_batches<T, uint32_t>(out, key, begin, end, [=](T* __restrict y, const Batch<uint32_t>& words, int64_t first) {
    T padded[batch_words];
    const T* x = in + first;
    if (end - first < batch_words) {
      std::memset(padded, 0, sizeof(padded));
      x = static_cast<const T*>(std::memcpy(padded, x, (end - first) * sizeof(T)));
    }
    for (int i = 0; i < batch_words; ++i) y[i] = rule.apply(x[i], words[i]);
  });
}

template <class T>
constexpr RealDraws<T> real_draws{uniform<T>, normal<T>, dropout<T>};

}  // namespace

template <class T>
void dropout_factors(T* out, double p, Key key, int64_t first, int64_t count) {
  const DropoutRule<T> rule{p};
  for (const int64_t end = first + count; first < end;) {
    const auto words = std::bit_cast<Batch<uint32_t>>(philox(key, first / batch_words));
    T factors[batch_words];
    for (int i = 0; i < batch_words; ++i) factors[i] = rule.apply(1, words[i]);
    const int64_t skipped = first % batch_words, taken = std::min(batch_words - skipped, end - first);
    out = std::copy_n(factors + skipped, taken, out);
    first += taken;
  }
}

template void dropout_factors(float*, double, Key, int64_t, int64_t);
template void dropout_factors(double*, double, Key, int64_t, int64_t);

TOPCELL_DEFINE_WIDE(RandomTable, random){bits, real_draws<float>, real_draws<double>};

}  // namespace topcell::kernels
