#include "kernels/move.h"

#include <cstring>

namespace topcell::kernels {
namespace {

using Words [[gnu::vector_size(16)]] = uint32_t;

char* at(const Grid& grid, int64_t row, int64_t column) {
  return grid.data + row * grid.row_stride + column * grid.column_stride;
}

Grid from(const Grid& grid, int64_t row, int64_t column) {
  return {at(grid, row, column), grid.row_stride, grid.column_stride};
}

template <int bytes>
void move_each(Grid out, Grid in, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < columns; ++j) std::memcpy(at(out, i, j), at(in, i, j), bytes);
  }
}

// `count` elements are at least 32 bytes, so the last store may overlap the one before it.
template <int bytes>
void fill_row(char* out, const char* element, int64_t count) {
  char pattern[32];
#pragma GCC unroll 32
  for (int i = 0; i < 32; i += bytes) std::memcpy(pattern + i, element, bytes);
  char* const last = out + count * bytes - sizeof pattern;
  for (; out < last; out += sizeof pattern) std::memcpy(out, pattern, sizeof pattern);
  std::memcpy(last, pattern, sizeof pattern);
}

// Four rows of `out` are dense, and four columns of `in`.
void transpose_square(Grid out, Grid in) {
  Words lines[4];
#pragma GCC unroll 4
  for (int j = 0; j < 4; ++j) std::memcpy(&lines[j], at(in, 0, j), sizeof(Words));
  const auto [a, b, c, d] = lines;
  const auto low = [](Words x, Words y) { return __builtin_shufflevector(x, y, 0, 4, 1, 5); };
  const auto high = [](Words x, Words y) { return __builtin_shufflevector(x, y, 2, 6, 3, 7); };
  const Words rows[] = {low(low(a, c), low(b, d)), high(low(a, c), low(b, d)), low(high(a, c), high(b, d)),
                        high(high(a, c), high(b, d))};
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) std::memcpy(at(out, i, 0), &rows[i], sizeof(Words));
}

void transpose_words(Grid out, Grid in, int64_t rows, int64_t columns) {
  const int64_t even_rows = rows & ~3, even_columns = columns & ~3;
  // Strips of one cache line of `out`, so that lines which share a cache set are each finished soon.
  for (int64_t strip = 0; strip < even_columns; strip += 16) {
    for (int64_t i = 0; i < even_rows; i += 4) {
      for (int64_t j = strip; j < strip + 16 && j < even_columns; j += 4)
        transpose_square(from(out, i, j), from(in, i, j));
    }
  }
  if (even_columns < columns)
    move_each<4>(from(out, 0, even_columns), from(in, 0, even_columns), even_rows, columns - even_columns);
  if (even_rows < rows) move_each<4>(from(out, even_rows, 0), from(in, even_rows, 0), rows - even_rows, columns);
}

template <int bytes>
void move_items(Grid out, Grid in, int64_t rows, int64_t columns) {
  const bool long_rows = out.column_stride == bytes && columns * bytes >= 32;
  if (long_rows && in.column_stride == bytes) {
    for (int64_t i = 0; i < rows; ++i) std::memcpy(at(out, i, 0), at(in, i, 0), columns * bytes);
  } else if (long_rows && in.column_stride == 0) {
    for (int64_t i = 0; i < rows; ++i) fill_row<bytes>(at(out, i, 0), at(in, i, 0), columns);
  } else if (bytes == 4 && out.column_stride == 4 && in.row_stride == 4 && columns >= 4) {
    transpose_words(out, in, rows, columns);
  } else if (columns < 8 && rows > columns) {
    const auto turned = [](Grid grid) { return Grid{grid.data, grid.column_stride, grid.row_stride}; };
    move_each<bytes>(turned(out), turned(in), columns, rows);
  } else {
    move_each<bytes>(out, in, rows, columns);
  }
}

}  // namespace

void move_grid(Grid out, Grid in, int64_t rows, int64_t columns, int64_t item_bytes) {
  switch (item_bytes) {
    case 1: return move_items<1>(out, in, rows, columns);
    case 2: return move_items<2>(out, in, rows, columns);
    case 4: return move_items<4>(out, in, rows, columns);
    default: return move_items<8>(out, in, rows, columns);
  }
}

}  // namespace topcell::kernels
