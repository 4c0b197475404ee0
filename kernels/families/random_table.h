#pragma once

#include "kernels/families/random.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// Numbers come in batches, each of which depends on the key and on its own number alone.
inline constexpr int64_t batch_words = 256;

/// Each takes the elements in [begin, end), where `begin` starts a batch.
template <class T>
struct RealDraws {
  void (*uniform)(T* out, Key key, int64_t begin, int64_t end);
  void (*normal)(T* out, Key key, int64_t begin, int64_t end);
  void (*dropout)(T* out, const T* in, double p, Key key, int64_t begin, int64_t end);
};

/// Fills `out` with what `dropout` multiplies `count` elements by, from element `first` on. Only wide files call it,
/// and each calls its own build's.
template <class T>
void dropout_factors(T* out, double p, Key key, int64_t first, int64_t count);

struct RandomTable {
  void (*bits)(uint64_t* out, Key key, int64_t begin, int64_t end);
  RealDraws<float> floats;
  RealDraws<double> doubles;
};

TOPCELL_DECLARE_WIDE(RandomTable, random);

}  // namespace topcell::kernels
