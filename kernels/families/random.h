#pragma once

// Counter-based random numbers: element i of a result is a function of the key and of i. Arrays are contiguous, and
// those with a dtype are `float32` or `float64`.

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// A generator's seed, and how many keys it had given before this one.
struct Key {
  uint64_t seed;
  uint64_t draw;
};

/// In [0, 1).
void fill_uniform(View out, Key key);
void fill_normal(View out, Key key);
/// In [low, high), which is not empty.
void fill_integers(int64_t* out, int64_t count, int64_t low, int64_t high, Key key);
/// [0, count), shuffled.
void fill_permutation(int64_t* out, int64_t count, Key key);
/// out = in · 0 with probability `p`, and otherwise in / (1 - p).
void dropout(View out, const void* in, double p, Key key);
/// Fills each row of `out` with positions in that row of `float64` weights. Those are finite, not negative, and
/// positive at one position or more; without `replacement`, at as many as are drawn.
void multinomial(View out, View weights, bool replacement, Key key);

}  // namespace topcell::kernels
