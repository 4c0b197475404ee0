#include "kernels/families/triangle.h"

#include <algorithm>
#include <cstring>

#include "kernels/machine/threads.h"

namespace topcell::kernels {

void triangle(void* out, const void* in, Lines matrices, bool upper, int64_t diagonal) {
  const int64_t item = item_size(matrices.dtype);
  const int64_t bytes = matrices.inner * item;
  const int64_t rows = matrices.outer * matrices.length;
  const int64_t first_edge = std::clamp(diagonal, -matrices.length, matrices.inner) + !upper;
  for_ranges(rows, 65536 / bytes + 1, rows * (5 + 0.06 * bytes), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t edge = std::clamp<int64_t>(first_edge + row % matrices.length, 0, matrices.inner) * item;
      const int64_t kept_from = row * bytes + (upper ? edge : 0);
      const int64_t kept = upper ? bytes - edge : edge;
      std::memcpy(static_cast<char*>(out) + kept_from, static_cast<const char*>(in) + kept_from, kept);
      std::memset(static_cast<char*>(out) + row * bytes + (upper ? 0 : edge), 0, bytes - kept);
    }
  });
}

}  // namespace topcell::kernels
