#pragma once

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// `sum_of_squares` is for float32 and float64 only.
enum class Reduction { sum, prod, max, min, sum_of_squares };

/// Reduces strided `in` over the dimensions whose bits are set in `dims`, into contiguous `out` of the same dtype.
/// `max` and `min` give NaN if they meet one. The order of a sum depends on the sizes alone.
void reduce(Reduction reduction, void* out, View in, unsigned dims);

/// Contiguous memory seen as [outer, length, inner], for kernels that work along one dimension.
struct Lines {
  DType dtype;
  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// `reduce` takes this many entries of a line at a time, and then reduces their results in the same way.
int64_t block_length(const Lines& lines);

/// The position of the first largest (or smallest) element of each line; NaN wins.
void arg_extreme(bool largest, int64_t* out, const void* in, Lines lines);
void cumsum(void* out, const void* in, Lines lines);

}  // namespace topcell::kernels
