#pragma once

// A complex transform of any length in O(n log n): by Stockham's passes if its prime factors are small, and otherwise
// by Bluestein's method. `V` is a real, or a vector of reals with one signal in each lane. Both give the same bits.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernels/machine/scratch.h"

namespace topcell::kernels {

using FourFloats [[gnu::vector_size(16)]] = float;
using TwoDoubles [[gnu::vector_size(16)]] = double;

/// The vector of `T` that every processor has, and its lanes.
template <class T>
using SignalVector = std::conditional_t<std::is_same_v<T, float>, FourFloats, TwoDoubles>;
template <class T>
inline constexpr int signal_lanes = 16 / sizeof(T);

/// A complex number whose parts may be vectors, which those of `std::complex` may not.
template <class V>
struct Phasor {
  V re;
  V im;

  Phasor operator+(const Phasor& other) const { return {re + other.re, im + other.im}; }
  Phasor operator-(const Phasor& other) const { return {re - other.re, im - other.im}; }
  template <class T>
  Phasor operator*(const Phasor<T>& other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
  template <class T>
  Phasor scaled(T factor) const {
    return {re * factor, im * factor};
  }
  Phasor conjugate() const { return {re, -im}; }
  /// Times -i.
  Phasor turned() const { return {im, -re}; }
};

/// exp(-2πi k / n), which is exact at each quarter of a turn.
template <class T>
Phasor<T> root_of_unity(int64_t k, int64_t n) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Phasor<T> root{static_cast<T>(std::cos(angle)), static_cast<T>(-std::sin(angle))};
  for (int64_t quarters = 4 * k / n; quarters > 0; --quarters) root = root.turned();
  return root;
}

/// The forward transform of a length that has no prime factor above 7.
template <class T>
class Stockham {
 public:
  static bool takes(int64_t n) {
    for (const int prime : {2, 3, 5, 7}) {
      while (n % prime == 0) n /= prime;
    }
    return n == 1;
  }

  explicit Stockham(int64_t n) : roots_(n) {
    for (int64_t k = 0; k < n; ++k) roots_[k] = root_of_unity<T>(k, n);
  }

  int64_t size() const { return std::ssize(roots_); }

  /// It may swap the two arrays.
  template <class V>
  void run(Phasor<V>*& data, Phasor<V>*& spare) const {
    if constexpr (std::is_same_v<V, T>) {
      if (size() % 4 == 0 && size() >= 64) return run_across_lanes(data, spare);
    }
    run_from(data, spare, 1, 1);
  }

 private:
  /// The first pass leaves four interleaved transforms, so from there on one signal can fill a vector's lanes.
  void run_across_lanes(Phasor<T>* data, Phasor<T>* spare) const {
    constexpr int width = signal_lanes<T>;
    const int64_t count = size() / width;
    const Scratch memory(2 * count * int64_t{sizeof(Phasor<SignalVector<T>>)});
    auto* vectors = memory.as<Phasor<SignalVector<T>>>();
    auto* spare_vectors = vectors + count;
    run_pass<4>(spare, data, 1, 1);
    [&]<int... lane>(std::integer_sequence<int, lane...>) {
      for (int64_t i = 0; i < count; ++i) {
        vectors[i] = {SignalVector<T>{spare[i * width + lane].re...}, SignalVector<T>{spare[i * width + lane].im...}};
      }
      run_from(vectors, spare_vectors, 4 / width, width);
      for (int64_t i = 0; i < count; ++i) ((data[i * width + lane] = {vectors[i].re[lane], vectors[i].im[lane]}), ...);
    }(std::make_integer_sequence<int, width>{});
  }

  /// The passes from that `stride` on. Each element of the arrays holds `width` neighbours of the signal.
  template <class V>
  void run_from(Phasor<V>*& data, Phasor<V>*& spare, int64_t stride, int width) const {
    run_passes<4>(data, spare, stride, width);
    run_passes<2>(data, spare, stride, width);
    run_passes<3>(data, spare, stride, width);
    run_passes<5>(data, spare, stride, width);
    run_passes<7>(data, spare, stride, width);
  }

  template <int radix, class V>
  void run_passes(Phasor<V>*& data, Phasor<V>*& spare, int64_t& stride, int width) const {
    for (; size() / width / stride % radix == 0; stride *= radix) {
      run_pass<radix>(spare, data, stride, width);
      std::swap(data, spare);
    }
  }

  /// Splits each of `stride` interleaved transforms into `radix` shorter ones.
  template <int radix, class V>
  [[gnu::flatten]] void run_pass(Phasor<V>* __restrict out, const Phasor<V>* __restrict in, int64_t stride,
                                 int width) const {
    const int64_t part = size() / width / radix;
    Phasor<T> turns[radix];
    for (int k = 0; k < radix; ++k) turns[k] = roots_[k * part * width];
    for (int64_t first = 0; first < part; first += stride) {
      Phasor<T> twiddles[radix];
#pragma GCC unroll 7
      for (int k = 1; k < radix; ++k) twiddles[k] = roots_[k * first * width];
      for (int64_t i = 0; i < stride; ++i) {
        Phasor<V> x[radix], y[radix];
#pragma GCC unroll 7
        for (int k = 0; k < radix; ++k) x[k] = in[first + i + k * part];
        butterfly(y, x, turns);
#pragma GCC unroll 7
        for (int k = 0; k < radix; ++k) {
          out[radix * first + i + k * stride] = k == 0 || first == 0 ? y[k] : y[k] * twiddles[k];
        }
      }
    }
  }

  /// The transform of `radix` numbers. `turns` are its roots of unity.
  template <int radix, class V>
  static void butterfly(Phasor<V> (&y)[radix], const Phasor<V> (&x)[radix], const Phasor<T> (&turns)[radix]) {
    if constexpr (radix == 2) {
      y[0] = x[0] + x[1];
      y[1] = x[0] - x[1];
    } else if constexpr (radix == 4) {
      const Phasor<V> even = x[0] + x[2], odd = x[1] + x[3], cosines = x[0] - x[2], sines = (x[1] - x[3]).turned();
      y[0] = even + odd;
      y[1] = cosines + sines;
      y[2] = even - odd;
      y[3] = cosines - sines;
    } else {
      // Inputs j and -j share a cosine, and have opposite sines. So do outputs k and -k.
      y[0] = x[0];
#pragma GCC unroll 3
      for (int k = 1; k <= radix / 2; ++k) {
        y[0] = y[0] + (x[k] + x[radix - k]);
        Phasor<V> cosines = x[0] + (x[1] + x[radix - 1]).scaled(turns[k].re);
        Phasor<V> sines = (x[1] - x[radix - 1]).scaled(turns[k].im);
#pragma GCC unroll 3
        for (int j = 2; j <= radix / 2; ++j) {
          cosines = cosines + (x[j] + x[radix - j]).scaled(turns[j * k % radix].re);
          sines = sines + (x[j] - x[radix - j]).scaled(turns[j * k % radix].im);
        }
        y[k] = cosines - sines.turned();
        y[radix - k] = cosines + sines.turned();
      }
    }
  }

  std::vector<Phasor<T>> roots_;
};

/// The forward transform of any length.
///
/// Since 2jk = j² + k² - (k - j)², it is a convolution with the chirp exp(πi j² / n), between two products with the
/// chirp's conjugate. Transforms of any length from 2n - 1 on can make that convolution.
template <class T>
class FourierPlan {
 public:
  explicit FourierPlan(int64_t n) : passes_(Stockham<T>::takes(n) ? n : quick_length_from(2 * n - 1)) {
    if (room() == n) return;
    for (int64_t j = 0, square = 0; j < n; square = (square + 2 * j++ + 1) % (2 * n)) {
      chirp_.push_back(root_of_unity<T>(square, 2 * n));
    }
    std::vector<Phasor<T>> memory(2 * room());
    Phasor<T>*filter = memory.data(), *spare = filter + room();
    for (int64_t j = 0; j < n; ++j) filter[j] = filter[(room() - j) % room()] = chirp_[j].conjugate();
    passes_.run(filter, spare);
    for (int64_t k = 0; k < room(); ++k) response_.push_back(filter[k].scaled(1 / static_cast<T>(room())));
  }

  /// How many numbers each of the two arrays of `run` must have room for.
  int64_t room() const { return passes_.size(); }

  /// Transforms the first n numbers of `data`. It may swap the two arrays.
  template <class V>
  void run(Phasor<V>*& data, Phasor<V>*& spare) const {
    if (chirp_.empty()) return passes_.run(data, spare);
    const int64_t n = std::ssize(chirp_);
    for (int64_t j = 0; j < n; ++j) data[j] = data[j] * chirp_[j];
    std::fill(data + n, data + room(), Phasor<V>{});
    passes_.run(data, spare);
    // The inverse transform is the forward one between two conjugations.
    for (int64_t k = 0; k < room(); ++k) data[k] = (data[k] * response_[k]).conjugate();
    passes_.run(data, spare);
    for (int64_t k = 0; k < n; ++k) data[k] = data[k].conjugate() * chirp_[k];
  }

 private:
  /// The least length from `least` on that is 1, 3 or 5 times a power of 2.
  static int64_t quick_length_from(uint64_t least) {
    return static_cast<int64_t>(
        std::min({std::bit_ceil(least), 3 * std::bit_ceil((least + 2) / 3), 5 * std::bit_ceil((least + 4) / 5)}));
  }

  Stockham<T> passes_;
  std::vector<Phasor<T>> chirp_;     // its conjugate; empty if the passes take n itself
  std::vector<Phasor<T>> response_;  // the chirp's transform, over its length
};

}  // namespace topcell::kernels
