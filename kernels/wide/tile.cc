#include "kernels/wide/tile.h"

#include <array>

namespace topcell::kernels {
namespace {

// The epilogue of a tile whose last packet is not full.
template <class T>
[[gnu::noinline]] void finish_ragged(const Block<T>& block, int64_t i, int64_t j, int rows, const T* sums) {
  const int64_t columns = block.columns - j;
  for (int64_t row = i; row < i + rows; ++row, sums += panel_width<T>) {
    for_packets<T>(columns, [&](auto cursor) {
      Packet<T> sum = load(sums + cursor.at);
      for (int n = 0; n < block.addend_count; ++n)
        sum += cursor.load(block.addends[n] + row * block.addend_strides[n] + j);
      cursor.store(block.out.at(row) + j, sum);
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
  if (block.carried.data) {
    const Matrix<const T> carried{block.carried.at(i) + j, block.carried.row_stride};
    each_sum([&](Packet<T>& sum, int r, int c) { sum = load(carried.at(r, c)); });
  }

  const T* a[rows];
  const int64_t b_stride = block.b.row_stride;
  const auto step = [&](int64_t offset) __attribute__((always_inline)) {
    each_sum([&](Packet<T>& sum, int r, int c) { sum = multiply_add(broadcast(a[r][offset]), load(b + c), sum); });
    b += b_stride;
  };
  if (block.step_offsets) {
    unrolled<rows>([&](int r) { a[r] = block.a.data + block.row_offsets[i + r]; });
    for (int64_t p = 0; p < block.depth; ++p) step(block.step_offsets[p]);
  } else if (block.a.row_stride == 1) {
    // A transposed a has a cache line for each step, which no processor foresees. Each tile fetches for a later one.
    const T* column = block.a.at(i);
    for (int64_t p = 0; p < block.depth; ++p, column += block.a.column_stride) {
      unrolled<rows>([&](int r) { a[r] = column + r; });
      prefetch(column + 96 / sizeof(T));
      step(0);
    }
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

template void multiply_block(const Block<float>&);
template void multiply_block(const Block<double>&);

}  // namespace topcell::kernels
