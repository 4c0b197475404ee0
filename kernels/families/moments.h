#pragma once

// Sums, means and variances of float32 or float64 lines, which are finite and accurate whenever the true ones are
// finite.

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// A quick test of contiguous elements: it fails if one is not finite, and may fail if they are very large.
bool have_finite_total(DType dtype, const void* elements, int64_t count);

/// `reduce`'s sum, of any dtype. That of floats is finite even where a partial sum is not.
void careful_sum(void* out, View in, unsigned dims);
/// The same for floats, over `divisor`.
void mean(void* out, View in, unsigned dims, double divisor);

/// The three statistics have the input's sizes, but 1 for each of `dims`. All that is written is contiguous.
struct Moments {
  unsigned dims;
  /// Whether distances are from a line's mean. If not they are from 0, and `mean` is not written.
  bool centred;
  /// Whether `distances` are to be divided by the deviation.
  bool standardizes;
  double divisor;
  double epsilon;
  /// Has the input's sizes. It is not used unless one of the two flags is set.
  View distances;
  View mean;
  /// sum(distance²) / divisor
  View variance;
  /// sqrt(variance + epsilon)
  View deviation;
};

void find_moments(const Moments& moments, View in);

}  // namespace topcell::kernels
