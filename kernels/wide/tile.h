#pragma once

#include "kernels/matrix.h"
#include "kernels/wide/packet.h"

namespace topcell::kernels {

/// Calls `body(i)` for each i, unrolled so that an array indexed by `i` can live in registers.
template <int count, class Body>
[[gnu::always_inline]] inline void unrolled(Body body) {
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) body(i);
}

/// Elements 0, 2, 4 and so on of two packets.
template <class T>
[[gnu::always_inline]] inline Packet<T> load_every_other(const T* from) {
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    return __builtin_shufflevector(load(from), load(from + lanes<T>), (2 * i)...);
  }(std::make_integer_sequence<int, lanes<T>>{});
}

/// A tile's sums fill three quarters of the registers; the rest hold a row of b and an element of a.
inline constexpr int tile_rows = 6;
inline constexpr int tile_packets = packet_registers / 8;

/// The columns of b that one tile reads.
template <class T>
inline constexpr int64_t panel_width = tile_packets * lanes<T>;

/// The longest sum that is worth keeping in registers: its part of b still fits the second-level cache.
inline constexpr int64_t block_depth = 384;

/// out = a b + addends. Each element is one chain of multiply-adds from 0, in order of depth, and then its addends in
/// turn.
template <class T>
struct Block {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix<const T> a;
  /// If these are given, a(i, p) is `a.data[row_offsets[i] + step_offsets[p]]`: a convolution's windows, left in place.
  const int64_t* row_offsets = nullptr;
  const int64_t* step_offsets = nullptr;
  /// Panel q starts at `b + q * panel_stride`, and has a row every `b_stride`. Rows are read in whole packets.
  const T* b = nullptr;
  int64_t b_stride = panel_width<T>;
  int64_t panel_stride = depth * panel_width<T>;
  /// This and the addends have contiguous rows. An addend may be `out` itself.
  Matrix<T> out = {};
  int addend_count = 0;
  const T* addends[3] = {};
  int64_t addend_strides[3] = {};

  void add(const T* addend, int64_t row_stride) {
    addends[addend_count] = addend;
    addend_strides[addend_count++] = row_stride;
  }
};

template <class T>
void multiply_block(const Block<T>& block);

/// Copies into a matrix that has contiguous rows.
template <class T>
void copy_matrix(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns);

/// The same, and then zeros up to a whole packet in each row.
template <class T>
void pack_rows(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns);

/// Lays out b[depth, columns] as a `Block` expects by default, in `depth * round_up(columns, panel_width)` elements.
template <class T>
void pack_panels(T* to, Matrix<const T> b, int64_t depth, int64_t columns) {
  for (int64_t j = 0; j < columns; j += panel_width<T>) {
    pack_rows<T>({to + j * depth, panel_width<T>}, b.from(0, j), depth, std::min(panel_width<T>, columns - j));
  }
}

}  // namespace topcell::kernels
