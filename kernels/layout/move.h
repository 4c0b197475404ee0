#pragma once

#include <cstdint>

namespace topcell::kernels {

/// A rectangle of memory, with strides in bytes.
struct Grid {
  char* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// Copies rows × columns elements of `item_bytes` each, on this thread. The grids do not overlap.
void move_grid(Grid out, Grid in, int64_t rows, int64_t columns, int64_t item_bytes);

}  // namespace topcell::kernels
