#include "kernels/layout/move_table.h"

#include "kernels/wide/tile.h"

namespace topcell::kernels {
namespace {

// Shuffles are cheap within 16 bytes, so a transposition works on those, two at a time where registers allow.
template <class T>
constexpr int short_side = 16 / sizeof(T);
template <class T>
constexpr int long_side = packet_bytes > 16 ? 2 * short_side<T> : short_side<T>;
template <class T>
using Strip = typename VectorOf<T, long_side<T>>::type;

template <class T>
Strip<T> load_strip(const T* low, [[maybe_unused]] int64_t distance) {
#ifdef __AVX2__
  return Strip<T>(
      _mm256_loadu2_m128(reinterpret_cast<const float*>(low + distance), reinterpret_cast<const float*>(low)));
#else
  return load(low);
#endif
}

// Within each 16 bytes, alternates the elements of that half of a and b.
template <class T, int half>
Strip<T> interleave(Strip<T> a, Strip<T> b) {
  constexpr int side = short_side<T>;
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    return __builtin_shufflevector(a, b, (i / side * side + (half * side + i % side) / 2 + i % 2 * long_side<T>)...);
  }(std::make_integer_sequence<int, long_side<T>>{});
}

// to[short_side, long_side] = from[long_side, short_side], transposed.
template <class T>
[[gnu::flatten, gnu::always_inline]] inline void transpose_strips(T* to, int64_t to_stride, const T* from,
                                                                  int64_t from_stride) {
  constexpr int side = short_side<T>;
  Strip<T> strips[side], mixed[side];
  unrolled<side>([&](int r) { strips[r] = load_strip(from + r * from_stride, side * from_stride); });
  unrolled<side / 2>([&](int) {
    unrolled<side / 2>([&](int r) {
      mixed[2 * r] = interleave<T, 0>(strips[r], strips[r + side / 2]);
      mixed[2 * r + 1] = interleave<T, 1>(strips[r], strips[r + side / 2]);
    });
    unrolled<side>([&](int r) { strips[r] = mixed[r]; });
  });
  using Unaligned [[gnu::vector_size(sizeof(Strip<T>)), gnu::aligned(alignof(T))]] = T;
  unrolled<side>([&](int r) { *reinterpret_cast<Unaligned*>(to + r * to_stride) = strips[r]; });
}

// Calls `body(start)` for pieces of size `step` that cover [begin, end). The last may overlap what comes before it.
template <class Body>
void cover(int64_t begin, int64_t end, int64_t step, Body body) {
  for (int64_t start = begin; start < end; start += step) body(std::min(start, end - step));
}

// Runs along `width` columns of `from` at a time.
template <int width, class T>
[[gnu::flatten]] void transpose_by_columns(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  constexpr int64_t band = 512;
  for (int64_t top = 0; top < rows; top += band) {
    cover(0, columns, width, [&](int64_t left) {
      cover(top, std::min(rows, top + band), short_side<T>, [&](int64_t i) {
        unrolled<width / long_side<T>>([&](int strip) {
          const int64_t j = left + strip * long_side<T>;
          transpose_strips(to.at(i) + j, to.row_stride, from.data + j * from.column_stride + i, from.column_stride);
        });
      });
    });
  }
}

// The side whose lines are further apart is likelier to be out of the cache, so the inner loop runs along its lines.
template <class T>
[[gnu::flatten]] void transpose(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  constexpr int band = 512, cache_line = 64 / sizeof(T);
  if (to.row_stride > std::abs(from.column_stride) && from.column_stride % (8 * cache_line) != 0) {
    for (int64_t left = 0; left < columns; left += band) {
      cover(0, rows, short_side<T>, [&](int64_t i) {
        cover(left, std::min(columns, left + band), long_side<T>,
              [&](int64_t j) { transpose_strips(to.at(i) + j, to.row_stride, from.at(0, j) + i, from.column_stride); });
      });
    }
  } else if (columns >= cache_line && to.row_stride > 4 * cache_line) {
    // Rows this far apart may evict each other, so each cache line of them is finished at once.
    transpose_by_columns<cache_line>(to, from, rows, columns);
  } else {
    transpose_by_columns<long_side<T>>(to, from, rows, columns);
  }
}

// Integers pass through here as floats, and arithmetic might change those that look like a NaN.
template <class T>
Packet<T> repeated_bits(const T* element) {
  using Mask = MaskOf<Packet<T>>;
  LaneOf<Mask> bits;
  std::memcpy(&bits, element, sizeof bits);
  return Packet<T>(Mask{} + bits);
}

template <class T>
void reverse(T* to, const T* first, int64_t count) {
  cover(0, count, lanes<T>, [&](int64_t at) {
    const Packet<T> packet = load(first - at - (lanes<T> - 1));
    [&]<int... i>(std::integer_sequence<int, i...>) {
      store(to + at, __builtin_shufflevector(packet, packet, (lanes<T> - 1 - i)...));
    }(std::make_integer_sequence<int, lanes<T>>{});
  });
}

}  // namespace

template <class T>
void copy_matrix(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  if (from.column_stride == 1) {
    if (to.row_stride == columns && from.row_stride == columns) columns *= std::exchange(rows, 1);
    for (int64_t i = 0; i < rows; ++i) {
      for_packets<T>(columns, [&](auto cursor) { cursor.store(to.at(i), cursor.load(from.at(i))); });
    }
  } else if (from.column_stride == 0) {
    for (int64_t i = 0; i < rows; ++i) {
      const Packet<T> copies = repeated_bits(from.at(i));
      for_packets<T>(columns, [&](auto cursor) { cursor.store(to.at(i), copies); });
    }
  } else if (from.row_stride == 1 && rows >= short_side<T> && columns >= long_side<T>) {
    transpose(to, from, rows, columns);
  } else if (from.column_stride == -1 && columns >= lanes<T>) {
    for (int64_t i = 0; i < rows; ++i) reverse(to.at(i), from.at(i), columns);
  } else {
    if (columns < 8 && rows > columns) {
      to = to.transposed();
      from = from.transposed();
      std::swap(rows, columns);
    }
    for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < columns; ++j) *to.at(i, j) = *from.at(i, j);
    }
  }
}

template <class T>
void pack_rows(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  if (from.column_stride == 1) {
    for (int64_t i = 0; i < rows; ++i) {
      for_packets<T>(columns, [&](auto cursor) { store(to.at(i) + cursor.at, cursor.load(from.at(i))); });
    }
    return;
  }
  if (const int64_t tail = columns % lanes<T>) {
    for (int64_t i = 0; i < rows; ++i) store(to.at(i) + columns - tail, Packet<T>{});
  }
  copy_matrix(to, from, rows, columns);
}

template void copy_matrix(Matrix<float>, Matrix<const float>, int64_t, int64_t);
template void copy_matrix(Matrix<double>, Matrix<const double>, int64_t, int64_t);
template void pack_rows(Matrix<float>, Matrix<const float>, int64_t, int64_t);
template void pack_rows(Matrix<double>, Matrix<const double>, int64_t, int64_t);

TOPCELL_DEFINE_WIDE(MoveTable, move){copy_matrix<float>, copy_matrix<double>};

}  // namespace topcell::kernels
