#include "kernels/wide/tile.h"

#include <array>

namespace topcell::kernels {
namespace {

// The epilogue of a tile whose last packet is not full.
template <class T>
[[gnu::noinline]] void finish_ragged(const Block<T>& block, int64_t i, int64_t j, int rows, const T* sums) {
  const int64_t columns = block.columns - j;
  for (int64_t row = i; row < i + rows; ++row, sums += panel_width<T>) {
    for_packets<T>(columns, [&](auto place) {
      Packet<T> sum = load(sums + place.at);
      for (int n = 0; n < block.addend_count; ++n)
        sum += place.load(block.addends[n] + row * block.addend_strides[n] + j);
      place.store(block.out.at(row) + j, sum);
    });
  }
}

// The rows from i and the columns from j, whose panel is `b`. Clang's `flatten` does not reach the nested lambdas.
template <class T, int rows, int packets>
[[gnu::flatten]] void tile(const Block<T>& block, int64_t i, int64_t j, const T* b) {
  Packet<T> sums[rows * packets];
  const auto each_sum = [&](auto body) __attribute__((always_inline)) {
    unrolled<rows * packets>([&](int s) { body(sums[s], s / packets, s % packets * lanes<T>); });
  };
  each_sum([](Packet<T>& sum, int, int) { sum = Packet<T>{}; });

  const T* a[rows];
  const int64_t b_stride = block.b.row_stride;
  const auto step = [&](int64_t offset) __attribute__((always_inline)) {
    each_sum([&](Packet<T>& sum, int r, int c) { sum = multiply_add(broadcast(a[r][offset]), load(b + c), sum); });
    b += b_stride;
  };
  if (block.step_offsets) {
    unrolled<rows>([&](int r) { a[r] = block.a.data + block.row_offsets[i + r]; });
    for (int64_t p = 0; p < block.depth; ++p) step(block.step_offsets[p]);
  } else {
    unrolled<rows>([&](int r) { a[r] = block.a.at(i + r); });
    for (int64_t p = 0; p < block.depth; ++p) step(p * block.a.column_stride);
  }

  if (j + packets * lanes<T> > block.columns) {
    alignas(packet_bytes) T spilled[rows * panel_width<T>];
    each_sum([&](Packet<T> sum, int r, int c) { store(spilled + r * panel_width<T> + c, sum); });
    return finish_ragged(block, i, j, rows, spilled);
  }
  for (int n = 0; n < block.addend_count; ++n) {
    const Matrix<const T> addend{block.addends[n] + i * block.addend_strides[n] + j, block.addend_strides[n]};
    each_sum([&](Packet<T>& sum, int r, int c) { sum += load(addend.at(r, c)); });
  }
  const Matrix<T> out{block.out.at(i) + j, block.out.row_stride};
  each_sum([&](Packet<T> sum, int r, int c) { store(out.at(r, c), sum); });
}

template <class T>
constexpr auto tiles = []<int... s>(std::integer_sequence<int, s...>) {
  return std::array{tile<T, s / tile_packets + 1, s % tile_packets + 1>...};
}(std::make_integer_sequence<int, tile_rows * tile_packets>{});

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

// The side whose lines are further apart is likelier to be out of the cache, so the inner loop runs along its lines.
template <class T>
[[gnu::flatten]] void transpose(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  constexpr int64_t band = 512;
  const auto strips_at = [&](int64_t i, int64_t j) {
    transpose_strips(to.at(i) + j, to.row_stride, from.at(0, j) + i, from.column_stride);
  };
  if (to.row_stride > from.column_stride) {
    for (int64_t left = 0; left < columns; left += band) {
      cover(0, rows, short_side<T>, [&](int64_t i) {
        cover(left, std::min(columns, left + band), long_side<T>, [&](int64_t j) { strips_at(i, j); });
      });
    }
  } else {
    for (int64_t top = 0; top < rows; top += band) {
      cover(0, columns, long_side<T>, [&](int64_t j) {
        cover(top, std::min(rows, top + band), short_side<T>, [&](int64_t i) { strips_at(i, j); });
      });
    }
  }
}

}  // namespace

template <class T>
void multiply_block(const Block<T>& block) {
  for (int64_t i = 0, rows = 0; i < block.rows; i += rows) {
    // The last two tiles share their rows evenly, since one of few rows would wait on its own sums.
    const int64_t left = block.rows - i;
    rows = left <= tile_rows ? left : std::min<int64_t>(tile_rows, (left + 1) / 2);
    const T* panel = block.b.data;
    for (int64_t j = 0; j < block.columns; j += panel_width<T>, panel += block.panel_stride) {
      const int64_t packets = std::min<int64_t>(tile_packets, divide_up(block.columns - j, lanes<T>));
      tiles<T>[(rows - 1) * tile_packets + packets - 1](block, i, j, panel);
    }
  }
}

template <class T>
void copy_matrix(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  if (from.column_stride == 1) {
    for (int64_t i = 0; i < rows; ++i) {
      for_packets<T>(columns, [&](auto place) { place.store(to.at(i), place.load(from.at(i))); });
    }
  } else if (from.row_stride == 1 && rows >= short_side<T> && columns >= long_side<T>) {
    transpose(to, from, rows, columns);
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to.at(i)[j] = *from.at(i, j);
    }
  }
}

template <class T>
void pack_rows(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  if (from.column_stride == 1) {
    for (int64_t i = 0; i < rows; ++i) {
      for_packets<T>(columns, [&](auto place) { store(to.at(i) + place.at, place.load(from.at(i))); });
    }
    return;
  }
  if (const int64_t tail = columns % lanes<T>) {
    for (int64_t i = 0; i < rows; ++i) store(to.at(i) + columns - tail, Packet<T>{});
  }
  copy_matrix(to, from, rows, columns);
}

template void multiply_block(const Block<float>&);
template void multiply_block(const Block<double>&);
template void copy_matrix(Matrix<float>, Matrix<const float>, int64_t, int64_t);
template void copy_matrix(Matrix<double>, Matrix<const double>, int64_t, int64_t);
template void pack_rows(Matrix<float>, Matrix<const float>, int64_t, int64_t);
template void pack_rows(Matrix<double>, Matrix<const double>, int64_t, int64_t);

}  // namespace topcell::kernels
