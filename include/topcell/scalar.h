#pragma once

/// \file
/// Numbers of any kind.

#include <topcell/dtype.h>

namespace topcell {

/// A C++ number, which remembers whether it was a `bool`, an integer or a real.
class Scalar {
 public:
  /// From any arithmetic type.
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T number) : dtype_(std::is_floating_point_v<T> ? float64
                            : std::is_same_v<T, bool>   ? boolean
                                                        : int64) {
    if constexpr (std::is_floating_point_v<T>) {
      real_ = static_cast<double>(number);
    } else {
      integer_ = static_cast<int64_t>(number);  // NOLINT(bugprone-signed-char-misuse): an int8_t is a number.
    }
  }

  /// `boolean`, `int64` or `float64`.
  DType dtype() const { return dtype_; }

  /// The number, converted as the op `to` would: a real beyond the range of `int64` saturates, and NaN gives 0.
  template <class T>
  T as() const {
    if (dtype_ != float64) return static_cast<T>(integer_);
    if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) return static_cast<T>(real_);
    if (real_ >= -0x1p63 && real_ < 0x1p63) return static_cast<T>(static_cast<int64_t>(real_));
    return static_cast<T>(real_ > 0 ? INT64_MAX : real_ < 0 ? INT64_MIN : 0);
  }

 private:
  DType dtype_;
  union {
    int64_t integer_;
    double real_;
  };
};

}  // namespace topcell
