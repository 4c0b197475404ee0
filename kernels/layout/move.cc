#include "kernels/layout/move.h"

#include <cstring>

#include "kernels/layout/move_table.h"

namespace topcell::kernels {
namespace {

char* at(const Grid& grid, int64_t row, int64_t column) {
  return grid.data + row * grid.row_stride + column * grid.column_stride;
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

template <class T>
Matrix<T> elements_of(const Grid& grid) {
  constexpr int64_t bytes = sizeof(T);
  return {reinterpret_cast<T*>(grid.data), grid.row_stride / bytes, grid.column_stride / bytes};
}

Grid turned(const Grid& grid) { return {grid.data, grid.column_stride, grid.row_stride}; }

// Dense rows of one to two times `piece` bytes, as two moves that may overlap.
template <int piece>
void move_short_rows(Grid out, Grid in, int64_t rows, int64_t row_bytes) {
  for (int64_t i = 0; i < rows; ++i) {
    std::memcpy(at(out, i, 0), at(in, i, 0), piece);
    std::memcpy(at(out, i, 0) + row_bytes - piece, at(in, i, 0) + row_bytes - piece, piece);
  }
}

void move_rows(Grid out, Grid in, int64_t rows, int64_t row_bytes) {
  if (row_bytes <= 16) return move_short_rows<8>(out, in, rows, row_bytes);
  if (row_bytes <= 32) return move_short_rows<16>(out, in, rows, row_bytes);
  if (row_bytes <= 64) return move_short_rows<32>(out, in, rows, row_bytes);
  for (int64_t i = 0; i < rows; ++i) std::memcpy(at(out, i, 0), at(in, i, 0), row_bytes);
}

// Fills `size` bytes with copies of the first `done`.
void repeat(char* out, int64_t done, int64_t size) {
  for (; done < size; done *= 2) std::memcpy(out + done, out, std::min(done, size - done));
}

template <int bytes>
void move_items(Grid out, Grid in, int64_t rows, int64_t columns) {
  const bool long_rows = out.column_stride == bytes && columns * bytes >= 32;
  const bool turns = out.column_stride == bytes && in.row_stride == bytes && rows >= 16;
  const int64_t row_bytes = columns * bytes;
  if (in.row_stride == 0 && rows > 8 && row_bytes <= 256 && out.column_stride == bytes && out.row_stride == row_bytes) {
    move_items<bytes>(out, in, 1, columns);
    repeat(out.data, row_bytes, rows * row_bytes);
  } else if (out.column_stride == bytes && in.column_stride == bytes && row_bytes >= 8) {
    move_rows(out, in, rows, row_bytes);
  } else if (bytes == 4 && (long_rows || turns)) {
    move_table().floats(elements_of<float>(out), elements_of<const float>(in), rows, columns);
  } else if (bytes == 8 && (long_rows || turns)) {
    move_table().doubles(elements_of<double>(out), elements_of<const double>(in), rows, columns);
  } else if (long_rows && in.column_stride == 0) {
    for (int64_t i = 0; i < rows; ++i) fill_row<bytes>(at(out, i, 0), at(in, i, 0), columns);
  } else if (out.column_stride != bytes && out.row_stride == bytes && rows >= 8) {
    move_items<bytes>(turned(out), turned(in), columns, rows);
  } else if (columns < 8 && rows > columns) {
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
    case 8: return move_items<8>(out, in, rows, columns);
    default: return move_items<16>(out, in, rows, columns);
  }
}

}  // namespace topcell::kernels
