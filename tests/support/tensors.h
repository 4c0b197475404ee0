#pragma once

#include <gtest/gtest.h>
#include <topcell/topcell.h>

#include <functional>
#include <string>

namespace tc = topcell;

namespace topcell::testing {

/// Seeded test data, apart from the library's own generator.
class Draw {
 public:
  explicit Draw(uint64_t seed = 1) : state_(seed) {}

  uint64_t bits();
  Tensor reals(const Ints& shape, double low = -1, double high = 1, DType dtype = float64);
  /// `int64`, in [0, below).
  Tensor integers(const Ints& shape, int64_t below);
  Tensor flags(const Ints& shape);

 private:
  uint64_t state_;
};

/// One element, read through the strides. As in broadcasting, extra leading indices and those of a size of 1 are
/// ignored.
double at(const Tensor& tensor, const Ints& index);
/// A `float64` tensor whose element at each index is `element(index)`.
Tensor tabulate(const Ints& shape, const std::function<double(const Ints&)>& element);
std::vector<double> doubles(const Tensor& tensor);

/// Equal dtypes, shapes and bits.
::testing::AssertionResult same_bits(const Tensor& actual, const Tensor& expected);
/// Equal shapes, and elements within `tolerance` times (1 + |expected|). Infinities and NaN must match.
::testing::AssertionResult close_to(const Tensor& actual, const Tensor& expected, double tolerance = 1e-10);

/// The message of the `Error` that `call` throws, or "no error".
std::string whole_error_of(const std::function<void()>& call);
/// The same without the test's own file and line at its end. A line of one of the library's headers would stay.
std::string error_of(const std::function<void()>& call);

}  // namespace topcell::testing
