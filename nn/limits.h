#pragma once

// The ranges of options. NaN lies in none of them.

#include <topcell/op/call.h>

namespace topcell::nn {

inline void require_at_least(double least, Scalar value, const char* what) {
  if (!(value.as<double>() >= least)) op::fail("{} must be at least {}, but is {}", what, least, value);
}

inline void require_fraction(double value, const char* what) {
  if (!(value >= 0 && value <= 1)) op::fail("{} must be from 0 to 1, but is {}", what, value);
}

inline void require_below_one(double value, const char* what) {
  if (!(value >= 0 && value < 1)) op::fail("{} must be at least 0 and below 1, but is {}", what, value);
}

inline int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) op::fail("a size of {} times {} is too large", a, b);
  return product;
}

}  // namespace topcell::nn
