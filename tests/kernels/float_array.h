#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/layout/view.h"
#include "tests/kernels/each_isa.h"

namespace topcell::kernels {

using Extents = std::vector<int64_t>;
using Numbers = std::vector<double>;

inline int64_t count_of(const Extents& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

/// Seeded numbers in [-1, 1] that float32 holds exactly.
inline Numbers random_numbers(int64_t count, unsigned seed) {
  std::minstd_rand engine(seed);
  Numbers numbers(count);
  for (double& number : numbers) number = std::uniform_real_distribution<float>(-1, 1)(engine);
  return numbers;
}

/// How the last two dimensions of an array lie in memory.
enum class Storage { rows, columns, padded_rows, reversed_with_gaps };

/// Strided float32 or float64 memory. Whatever is not given a value is NaN.
class FloatArray {
 public:
  FloatArray(DType dtype, Extents sizes, const Numbers& values = {}, Storage storage = Storage::rows)
      : dtype_(dtype), sizes_(std::move(sizes)), strides_(sizes_.size()) {
    const int rank = static_cast<int>(sizes_.size());
    int64_t span = storage == Storage::reversed_with_gaps ? 2 : 1;
    for (int i = 0; i < rank; ++i) {
      const int d = storage == Storage::columns && i < 2 ? rank - 2 + i : rank - 1 - i;
      strides_[d] = storage == Storage::reversed_with_gaps ? -span : span;
      span *= sizes_[d] + (storage == Storage::padded_rows ? 3 : 0);
    }
    origin_ = storage == Storage::reversed_with_gaps && span > 0 ? span - 1 : 0;
    dtype == float32 ? floats_.assign(span, NAN) : doubles_.assign(span, NAN);
    for (size_t i = 0; i < values.size(); ++i) {
      dtype == float32 ? floats_[offset(i)] = static_cast<float>(values[i]) : doubles_[offset(i)] = values[i];
    }
  }

  void* data() { return dtype_ == float32 ? static_cast<void*>(floats_.data() + origin_) : doubles_.data() + origin_; }
  View view() { return {data(), dtype_, static_cast<int>(sizes_.size()), sizes_.data(), strides_.data()}; }

  Numbers values() const {
    Numbers values(count_of(sizes_));
    for (size_t i = 0; i < values.size(); ++i) values[i] = dtype_ == float32 ? floats_[offset(i)] : doubles_[offset(i)];
    return values;
  }

 private:
  int64_t offset(int64_t index) const {
    int64_t offset = origin_;
    for (size_t d = sizes_.size(); d-- > 0; index /= sizes_[d]) offset += index % sizes_[d] * strides_[d];
    return offset;
  }

  DType dtype_;
  Extents sizes_, strides_;
  int64_t origin_;
  std::vector<float> floats_;
  std::vector<double> doubles_;
};

inline Numbers joined(std::initializer_list<Numbers> parts) {
  Numbers all;
  for (const Numbers& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

inline bool same_bits(const Numbers& a, const Numbers& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0);
}

/// Runs `compute` in both dtypes, on each instruction set, with 1 and 2 threads. The threads must give the same bits,
/// and each number must be within `roundings` epsilons of the expected one, relative to the larger of it and 1.
inline void expect_everywhere(const Numbers& expected, double roundings, const std::function<Numbers(DType)>& compute) {
  for_each_isa([&] {
    for (const DType dtype : {float32, float64}) {
      SCOPED_TRACE(testing::Message() << "float" << 8 * item_size(dtype));
      const Numbers actual = with_threads(1, [&] { return compute(dtype); });
      EXPECT_TRUE(same_bits(actual, with_threads(2, [&] { return compute(dtype); })));
      EXPECT_EQ(actual.size(), expected.size());
      const double bound = roundings * (dtype == float32 ? 0x1p-23 : 0x1p-52);
      for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
        const double got = actual[i], want = expected[i];
        if (got == want || (std::isnan(got) && std::isnan(want))) continue;
        if (std::isfinite(want) && std::abs(got - want) <= bound * std::max(1.0, std::abs(want))) continue;
        ADD_FAILURE() << "element " << i << " is " << got << ", not " << want;
        break;
      }
    }
  });
}

}  // namespace topcell::kernels
