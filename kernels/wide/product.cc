#include "kernels/wide/product.h"

#include "kernels/scratch.h"
#include "kernels/wide/tile.h"

namespace topcell::kernels {
namespace {

// Note [Sums by lanes]
// A vector times a matrix reads each element once, so it cannot pay for a transposition. Instead, term p of each sum
// goes to partial sum p % lanes, and those are folded by halves: an order that is quick in both layouts.
constexpr int64_t vector_depth = 4096;
constexpr int64_t vector_columns = 1024;

// sums[n] += x[k] matrix[k, n], where x and the matrix's columns are contiguous.
template <class T>
[[gnu::flatten]] void add_column_dots(T* sums, const T* x, Matrix<const T> matrix, int64_t n, int64_t k) {
  constexpr int together = 4;
  for (int64_t j = 0; j < n; j += together) {
    Packet<T> partial[together] = {};
    for_packets<T>(k, [&](auto place) {
      unrolled<together>([&](int c) {
        partial[c] = multiply_add(place.load(x), place.load(matrix.at(0, std::min(j + c, n - 1))), partial[c]);
      });
    });
    unrolled<together>([&](int c) {
      if (j + c < n) sums[j + c] += sum_of_lanes(partial[c]);
    });
  }
}

// The same where the matrix's rows are contiguous. `sums` is padded to whole packets.
template <class T>
[[gnu::flatten]] void add_scaled_rows(T* sums, const T* x, Matrix<const T> matrix, int64_t n, int64_t k) {
  const int64_t width = round_up(n, lanes<T>);
  const Scratch memory(lanes<T> * width * sizeof(T));
  const Matrix<T> partial{memory.as<T>(), width};
  const auto add_terms = [&]<int count>(int64_t p) {
    T* to = partial.at(p % lanes<T>);
    const Matrix<const T> rows{matrix.at(p), lanes<T> * matrix.row_stride};
    Packet<T> factors[count];
    unrolled<count>([&](int t) { factors[t] = broadcast(x[p + t * lanes<T>]); });
    for_packets<T>(n, [&](auto place) {
      Packet<T> sum = p < lanes<T> ? Packet<T>{} : load(to + place.at);
      unrolled<count>([&](int t) { sum = multiply_add(factors[t], place.load(rows.at(t)), sum); });
      store(to + place.at, sum);
    });
  };
  int64_t p = 0;
  for (; p + 4 * lanes<T> <= k; p += 4 * lanes<T>) {
    for (int lane = 0; lane < lanes<T>; ++lane) add_terms.template operator()<4>(p + lane);
  }
  for (; p < k; ++p) add_terms.template operator()<1>(p);

  for (int64_t j = 0; j < n; j += lanes<T>) {
    Packet<T> folded[lanes<T>];
    unrolled<lanes<T>>([&](int lane) { folded[lane] = lane < k ? load(partial.at(lane, j)) : Packet<T>{}; });
    unrolled<lanes<T> - 1>([&](int pair) {
      const int high = lanes<T> - 1 - pair;
      folded[high - std::bit_floor<unsigned>(high)] += folded[high];
    });
    store(sums + j, load(sums + j) + folded[0]);
  }
}

template <class T>
void add_vector_product(T* sums, Matrix<const T> x, Matrix<const T> matrix, int64_t n, int64_t k) {
  const Scratch memory(2 * k * sizeof(T));
  const auto contiguous = [&](Matrix<const T> row, T* spare) -> const T* {
    if (row.column_stride == 1) return row.data;
    copy_matrix<T>({spare, k}, row, 1, k);
    return spare;
  };
  const T* factors = contiguous(x, memory.as<T>());
  if (matrix.row_stride == 1) return add_column_dots(sums, factors, matrix, n, k);
  if (matrix.column_stride == 1 && n > 1) return add_scaled_rows(sums, factors, matrix, n, k);
  for (int64_t j = 0; j < n; ++j) {
    add_column_dots<T>(sums + j, factors, {contiguous(matrix.transposed().from(j), memory.as<T>() + k), 1}, 1, k);
  }
}

// See Note [Sums by lanes].
template <class T>
void multiply_vector(const Product<T>& product) {
  const bool is_row = product.m == 1;
  const Matrix<const T> x = is_row ? product.a : product.b.transposed();
  const Matrix<const T> matrix = is_row ? product.b : product.a.transposed();
  const int64_t length = product.m * product.n;
  for (int64_t first = 0; first < length; first += vector_columns) {
    const int64_t count = std::min(vector_columns, length - first);
    alignas(packet_bytes) T sums[vector_columns];
    std::fill_n(sums, round_up(count, lanes<T>), T{0});
    for (int64_t p = 0; p < product.k; p += vector_depth) {
      add_vector_product(sums, x.from(0, p), matrix.from(p, first), count, std::min(vector_depth, product.k - p));
    }
    for (int64_t e = 0; e < count; ++e) product.finish(is_row ? 0 : first + e, is_row ? first + e : 0, sums[e]);
  }
}

// A copy of b costs about as much as three rows of a do. It pays if many rows will read it, and b is spread too widely
// for the caches.
template <class T>
bool reads_b_in_place(const Product<T>& product) {
  const int64_t spread = std::min(product.k, block_depth) * std::abs(product.b.row_stride) * int64_t{sizeof(T)};
  return product.b.column_stride == 1 && (product.m <= 2 * tile_rows || spread <= (128 << 10));
}

// Columns [j, j + columns) of the product, one block of depth at a time.
template <class T>
void multiply_columns(const Product<T>& product, int64_t j, int64_t columns, bool in_place) {
  const int64_t depth = even_piece(product.k, block_depth), width = round_up(columns, panel_width<T>);
  const int64_t packed_size = in_place ? 0 : depth * width;
  const bool keeps_out = product.accumulate && depth < product.k;
  const Scratch memory((packed_size + (keeps_out ? product.m * width : 0)) * sizeof(T));
  const Matrix<T> out = product.out.from(0, j);
  const Matrix<T> partial = keeps_out ? Matrix<T>{memory.as<T>() + packed_size, width} : out;
  for (int64_t p = 0; p == 0 || p < product.k; p += depth) {
    Block<T> block{product.m, columns, std::min(depth, product.k - p), product.a.from(0, p)};
    if (in_place) {
      block.b = product.b.at(p, j);
      block.b_stride = product.b.row_stride;
      block.panel_stride = panel_width<T>;
    } else {
      pack_panels(memory.as<T>(), product.b.from(p, j), block.depth, columns);
      block.b = memory.as<T>();
    }
    const bool is_last = p + depth >= product.k;
    block.out = is_last ? out : partial;
    if (p > 0) block.add(partial.data, partial.row_stride);
    if (is_last && product.bias) block.add(product.bias + j, 0);
    if (is_last && product.accumulate) block.add(out.data, out.row_stride);
    multiply_block(block);
  }
}

}  // namespace

template <class T>
void multiply(const Product<T>& product) {
  if (product.m == 0 || product.n == 0) return;
  if ((product.m == 1 || product.n == 1) && product.k >= 2 * lanes<T>) return multiply_vector(product);
  // A block of b fills part of the second-level cache; for few rows of a, which read it few times, the first-level one.
  constexpr int64_t block_elements = (192 << 10) / sizeof(T);
  const int64_t whole = product.n % lanes<T> == 0 ? product.n : product.n / panel_width<T> * panel_width<T>;
  const int64_t in_place = reads_b_in_place(product) ? whole : 0;
  int64_t step = panel_width<T>;
  if (product.m > 2 * tile_rows || in_place > 0) {
    while (step < product.n && 2 * step * std::min(product.k, block_depth) <= block_elements) step *= 2;
  }
  for (int64_t j = 0; j < in_place; j += step) multiply_columns(product, j, std::min(step, in_place - j), true);
  for (int64_t j = in_place; j < product.n; j += step)
    multiply_columns(product, j, std::min(step, product.n - j), false);
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);

TOPCELL_DEFINE_WIDE(ProductTable, product){multiply<float>, multiply<double>};

}  // namespace topcell::kernels
