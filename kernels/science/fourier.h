#pragma once

#include "kernels/families/reduce.h"

namespace topcell::kernels {

/// y[k] = scale · Σ x[j] exp(∓2πi jk / n), over j below n. The sign is + if it is `inverse`.
///
/// If it is `one_sided`, the signal is real and only the frequencies up to n / 2 count. The forward transform then
/// takes reals, and the inverse gives the real parts of its sums.
struct Fourier {
  int64_t n;
  bool inverse;
  bool one_sided;
  /// Whether each frequency of one side also counts for its mirror image, if it has one: all do but 0 and n / 2.
  bool mirrored;
  double scale;
};

/// Transforms each line of `in` into one of contiguous `out`, which has `count` elements. Either is cut, or filled with
/// zeros, where its length is not the transform's. A line's bits do not depend on the other lines.
void fourier_transform(const Fourier& fourier, void* out, int64_t count, const void* in, Lines lines);

}  // namespace topcell::kernels
