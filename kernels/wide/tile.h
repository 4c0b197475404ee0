#pragma once

#include "kernels/layout/move_table.h"
#include "kernels/wide/packet.h"

namespace topcell::kernels {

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
  /// Its rows are contiguous.
  Matrix<T> out;
  Matrix<const T> a;
  /// Panel q starts at `b.data + q * panel_stride`. Its rows are contiguous, and are read in whole packets.
  Matrix<const T> b;
  int64_t panel_stride = panel_width<T>;
  /// If these are given, a(i, p) is `a.data[row_offsets[i] + step_offsets[p]]`: a convolution's windows, left in place.
  const int64_t* row_offsets = nullptr;
  const int64_t* step_offsets = nullptr;
  /// If this is given, the chains go on from it. Its rows are contiguous, and are read in whole packets.
  Matrix<const T> carried{nullptr, 0};
  int addend_count = 0;
  const T* addends[3];
  int64_t addend_strides[3];

  // As an aggregate it would be cleared first, which takes longer than a small product.
  Block(int64_t m, int64_t n, int64_t k, Matrix<T> result, Matrix<const T> left, Matrix<const T> right)
      : rows(m), columns(n), depth(k), out(result), a(left), b(right) {}

  /// An addend has contiguous rows, and may be `out` itself.
  void add(const T* addend, int64_t row_stride) {
    addends[addend_count] = addend;
    addend_strides[addend_count++] = row_stride;
  }
};

template <class T>
void multiply_block(const Block<T>& block);

}  // namespace topcell::kernels
