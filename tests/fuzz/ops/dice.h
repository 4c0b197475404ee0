#pragma once

#include <topcell/dtype.h>

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <span>

namespace topcell::fuzz {

/// Makes each choice by the input's next byte. Past its end the bytes seed the choices, so a short input is a whole
/// call.
class Dice {
 public:
  explicit Dice(std::span<const uint8_t> bytes) : bytes_(bytes) {
    uint64_t hash = 0;
    for (const uint8_t byte : bytes) hash = (hash + byte + 1) * 0x9e3779b97f4a7c15;
    rest_.seed(hash >> 32);
    hostility_ = one_of({0, 2, 8, 24});
  }

  /// In [0, count), for a count of at most 256.
  int below(size_t count) { return static_cast<int>((next_ < bytes_.size() ? bytes_[next_++] : rest_() >> 8) % count); }
  bool one_in(int count) { return below(count) == count - 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

  /// For choices whose number must not shift the later ones.
  Dice branch() {
    const Dice copy = *this;
    for (int skipped = 0; skipped < 16; ++skipped) below(1);
    return copy;
  }

  /// Whether the next choice should be one that no user means. Some calls have none, so that they reach the kernels.
  bool is_hostile() { return 255 - below(256) < hostility_; }

  int64_t huge() {
    const int64_t power = int64_t{1} << one_of({15, 24, 30, 31, 31, 32, 40, 53, 55, 59, 60, 61, 62});
    return one_in(6) ? INT64_MAX - below(2) : power + below(3) - 1;
  }
  /// In [low, high], unless it is hostile.
  int64_t integer(int low, int high) {
    if (!is_hostile() && !is_hostile() && !is_hostile()) return low + below(high - low + 1);
    return one_in(3) ? below(21) - 10 : one_in(3) ? ~huge() : huge();
  }
  double special() {
    const auto size = one_of<double>({0, 1, NAN, INFINITY, 5e-324, 1e-40, 100, 0x1p31, 0x1p63, 3e38, 1e308});
    return one_in(2) ? -size : size;
  }
  double real() { return one_in(8) ? special() : one_of({0.5, 1.0, 2.0, 0.0, 0.1, 0.9, 3.0, -1.5}); }
  DType dtype() {
    return one_of({float32, float64, int64, int32, uint8, boolean, float16, bfloat16, int8, int16, complex64});
  }

 private:
  std::span<const uint8_t> bytes_;
  size_t next_ = 0;
  std::minstd_rand rest_;
  int hostility_;
};

}  // namespace topcell::fuzz
