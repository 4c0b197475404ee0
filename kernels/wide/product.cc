#include "kernels/families/product_table.h"

#include "kernels/machine/scratch.h"
#include "kernels/wide/packet_half.h"
#include "kernels/wide/tile.h"

namespace topcell::kernels {
namespace {

// Note [Sums by lanes]
// A vector times a matrix reads each element once, so it cannot pay for a transposition. Instead, term p of each sum
// goes to partial sum p % lanes, and those are folded by halves: an order that is quick in both layouts.
template <class T>
constexpr int64_t shortest_by_lanes = 2 * lanes<T>;
constexpr int64_t vector_depth = 4096;
constexpr int64_t vector_columns = 1024;

// `copy_matrix`, also from halves.
template <class T, class Stored>
void widen_matrix(Matrix<T> to, Matrix<const Stored> from, int64_t rows, int64_t columns) {
  if constexpr (Half<Stored>) {
    for (int64_t i = 0; i < rows; ++i) {
      if (from.column_stride == 1) {
        for_packets<T>(columns, [&](auto cursor) { cursor.store(to.at(i), load_widened(cursor, from.at(i))); });
      } else {
        for (int64_t j = 0; j < columns; ++j) *to.at(i, j) = from.at(i, j)->value();
      }
    }
  } else {
    copy_matrix<T>(to, from, rows, columns);
  }
}

// sums[n] += x[k] matrix[k, n], where x and the matrix's columns are contiguous.
template <class T, class Stored>
[[gnu::flatten]] void add_column_dots(T* sums, const T* x, Matrix<const Stored> matrix, int64_t n, int64_t k) {
  constexpr int together = 4;
  for (int64_t j = 0; j < n; j += together) {
    Packet<T> partial[together] = {};
    // Short columns that are read side by side are no stream to the processor, so later ones are asked for in order.
    const bool has_later = matrix.column_stride == k && j + 3 * together <= n;
    const Stored* later = matrix.at(0, has_later ? j + 2 * together : j);
    for_packets<T>(k, [&](auto cursor) {
      if constexpr (Half<Stored>) __builtin_prefetch(later + cursor.at * (has_later ? together : 1));
      unrolled<together>([&](int c) {
        const Packet<T> column = load_widened(cursor, matrix.at(0, std::min(j + c, n - 1)));
        partial[c] = multiply_add(cursor.load(x), column, partial[c]);
      });
    });
    unrolled<together>([&](int c) {
      if (j + c < n) sums[j + c] += sum_of_lanes(partial[c]);
    });
  }
}

// The same where the matrix's rows are contiguous. `sums` is padded to whole packets.
template <class T, class Stored>
[[gnu::flatten]] void add_scaled_rows(T* sums, const T* x, Matrix<const Stored> matrix, int64_t n, int64_t k) {
  const int64_t width = round_up(n, lanes<T>);
  const Scratch memory(lanes<T> * width * sizeof(T));
  const Matrix<T> partial{memory.as<T>(), width};
  const auto add_terms = [&]<int count>(int64_t p) {
    T* to = partial.at(p % lanes<T>);
    const Matrix<const Stored> rows{matrix.at(p), lanes<T> * matrix.row_stride};
    Packet<T> factors[count];
    unrolled<count>([&](int t) { factors[t] = broadcast(x[p + t * lanes<T>]); });
    for_packets<T>(n, [&](auto cursor) {
      Packet<T> sum = p < lanes<T> ? Packet<T>{} : load(to + cursor.at);
      unrolled<count>([&](int t) { sum = multiply_add(factors[t], load_widened(cursor, rows.at(t)), sum); });
      store(to + cursor.at, sum);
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

// sums[n] = x[k] matrix[k, n] for a short k, in the tile's order. `sums` is padded to whole bands.
template <class T>
[[gnu::flatten]] void short_vector_product(T* sums, Matrix<const T> x, Matrix<const T> matrix, int64_t n, int64_t k) {
  constexpr int64_t band = 8 * lanes<T>;
  alignas(packet_bytes) T packed[shortest_by_lanes<T> * band];
  for (int64_t j = 0; j < n; j += band) {
    Matrix<const T> rows = matrix.from(0, j);
    if (rows.column_stride != 1 || j + band > n) {
      if (j + band > n) std::fill_n(packed, k * band, T{0});
      copy_matrix<T>({packed, band}, rows, k, std::min(band, n - j));
      rows = {packed, band};
    }
    Packet<T> partial[8] = {};
    for (int64_t p = 0; p < k; ++p) {
      const Packet<T> factor = broadcast(*x.at(0, p));
      unrolled<8>([&](int c) { partial[c] = multiply_add(factor, load(rows.at(p) + c * lanes<T>), partial[c]); });
    }
    unrolled<8>([&](int c) { store(sums + j + c * lanes<T>, partial[c]); });
  }
}

template <class T, class Stored>
void add_vector_product(T* sums, Matrix<const T> x, Matrix<const Stored> matrix, int64_t n, int64_t k) {
  const Scratch memory(2 * k * sizeof(T));
  T* const spare = memory.as<T>();
  if (x.column_stride != 1) copy_matrix<T>({spare, k}, x, 1, k);
  const T* factors = x.column_stride == 1 ? x.data : spare;
  if (matrix.row_stride == 1) return add_column_dots(sums, factors, matrix, n, k);
  if (matrix.column_stride == 1 && n > 1) return add_scaled_rows(sums, factors, matrix, n, k);
  for (int64_t j = 0; j < n; ++j) {
    widen_matrix<T>({spare + k, k}, matrix.transposed().from(j), 1, k);
    add_column_dots<T, T>(sums + j, factors, {spare + k, 1}, 1, k);
  }
}

// Whether one block of depth, with a line every `stride`, is spread too widely for the caches to keep it.
template <class T>
bool is_scattered(int64_t k, int64_t stride) {
  return std::min(k, block_depth) * std::abs(stride) * int64_t{sizeof(T)} > (128 << 10);
}

// A few rows do too little with b to hide the wait for it, unless they read it along its rows, a few at a time.
template <class T>
void multiply_streaming(Block<T> block) {
  constexpr int64_t streams = 16;
  const Scratch memory(block.rows * block.columns * sizeof(T));
  const Matrix<T> sums{memory.as<T>(), block.columns};
  for (; block.depth > streams; block.depth -= streams) {
    Block<T> part(block.rows, block.columns, streams, sums, block.a, block.b);
    part.carried = std::exchange(block.carried, sums);
    multiply_block(part);
    block.a = block.a.from(0, streams);
    block.b = block.b.from(streams);
  }
  multiply_block(block);
}

// Columns [j, j + columns) of the product, one block of depth at a time.
template <class T>
void multiply_columns(const Product<T>& product, int64_t j, int64_t columns, bool packs_b) {
  const int64_t depth = even_piece(product.k, block_depth), width = round_up(columns, panel_width<T>);
  const bool streams_b = !packs_b && !product.panels && is_scattered<T>(product.k, product.b.row_stride);
  const bool keeps_out = product.accumulate && depth < product.k;
  const int64_t b_size = packs_b ? depth * width : 0;
  const Scratch memory((b_size + (keeps_out ? product.m * width : 0)) * sizeof(T));
  T* packed = memory.as<T>();
  const Matrix<T> out = product.out.from(0, j), partial = keeps_out ? Matrix<T>{packed + b_size, width} : out;
  for (int64_t p = 0; p == 0 || p < product.k; p += depth) {
    const int64_t steps = std::min(depth, product.k - p);
    const bool is_last = p + depth >= product.k;
    Block<T> block(product.m, columns, steps, is_last ? out : partial, product.a.from(0, p), product.b.from(p, j));
    if (packs_b) {
      pack_panels(packed, block.b, steps, columns);
      block.b = {packed, panel_width<T>};
      block.panel_stride *= steps;
    } else if (product.panels) {
      block.b = {product.panels + j * product.k + p * panel_width<T>, panel_width<T>};
      block.panel_stride *= product.k;
    }
    if (p > 0) block.add(partial.data, partial.row_stride);
    if (is_last && product.bias) block.add(product.bias + j, 0);
    if (is_last && product.accumulate) block.add(out.data, out.row_stride);
    streams_b ? multiply_streaming(block) : multiply_block(block);
  }
}

template <class T>
void multiply_by_tiles(const Product<T>& product) {
  const int64_t n = product.n;
  // A copy of b costs about as much as three rows of a do. A last panel that ends within a packet always needs one.
  const bool few_rows = product.m <= 2 * tile_rows;
  const bool in_place = product.b.column_stride == 1 && (few_rows || !is_scattered<T>(product.k, product.b.row_stride));
  const int64_t unpacked = product.panels ? n : !in_place ? 0 : n % lanes<T> == 0 ? n : n - n % panel_width<T>;
  // A block of b fills part of the second-level cache. For few rows, a panel is used as soon as it is packed.
  const int64_t bytes = few_rows ? (in_place && !product.panels ? 2 << 20 : 8 << 10) : 256 << 10;
  int64_t step = panel_width<T>;
  while (step < n && step * std::min(product.k, block_depth) * int64_t{sizeof(T)} < bytes) step *= 2;
  for (int64_t j = 0; j < unpacked; j += step) multiply_columns(product, j, std::min(step, unpacked - j), false);
  for (int64_t j = unpacked; j < n; j += step) multiply_columns(product, j, std::min(step, n - j), true);
}

// For m or n of 1, where `x` is the vector as a row, and `matrix` has k rows. See Note [Sums by lanes].
template <class T, class Stored>
void multiply_vector(const Product<T, Stored>& product, Matrix<const T> x, Matrix<const Stored> matrix) {
  const bool is_row = product.m == 1, is_dense = is_row || product.out.row_stride == 1;
  const int64_t length = product.m * product.n;
  for (int64_t first = 0; first < length; first += vector_columns) {
    const int64_t count = std::min(vector_columns, length - first);
    alignas(packet_bytes) T sums[vector_columns];
    if (product.k < shortest_by_lanes<T>) {
      if constexpr (!Half<Stored>) short_vector_product(sums, x, matrix.from(0, first), count, product.k);
    } else {
      for (int64_t e = 0; e < count; e += lanes<T>) store(sums + e, Packet<T>{});
      for (int64_t p = 0; p < product.k; p += vector_depth) {
        add_vector_product(sums, x.from(0, p), matrix.from(p, first), count, std::min(vector_depth, product.k - p));
      }
    }
    for (int64_t i = 0; !is_dense && i < count; ++i) product.finish(first + i, 0, sums[i]);
    for_packets<T>(is_dense ? count : 0, [&](auto cursor) {
      Packet<T> sum = cursor.load(sums);
      cursor.at += first;
      if (product.bias) sum += is_row ? cursor.load(product.bias) : broadcast(*product.bias);
      cursor.store(product.out.data, product.accumulate ? sum + cursor.load(product.out.data) : sum);
    });
  }
}

template <class T>
void multiply_vector(const Product<T>& product) {
  if (product.m == 1) return multiply_vector(product, product.a, product.b);
  multiply_vector(product, product.b.transposed(), product.a.transposed());
}

// A tile would leave most lanes empty, so each column is a product of its own, on a band of a that stays in the cache.
template <class T>
void multiply_narrow(const Product<T>& product) {
  const int64_t band = std::max<int64_t>(16 * lanes<T>, (32 << 10) / product.k);
  for (int64_t i = 0; i < product.m; i += band) {
    for (int64_t j = 0; j < product.n; ++j) multiply_vector(product.part(i, j, std::min(band, product.m - i), 1));
  }
}

// The tile's sums, without its preparations. Only lane 0 counts, but a packet is sure to round as the tile does.
template <class T>
[[gnu::flatten]] void multiply_tiny(const Product<T>& product) {
  constexpr int together = 4;
  for (int64_t i = 0; i < product.m; i += together) {
    const T* rows[together];
    unrolled<together>([&](int r) { rows[r] = product.a.at(std::min(i + r, product.m - 1)); });
    for (int64_t j = 0; j < product.n; ++j) {
      Packet<T> sums[together] = {};
      for (int64_t p = 0; p < product.k; ++p) {
        const Packet<T> factor = broadcast(*product.b.at(p, j));
        unrolled<together>(
            [&](int r) { sums[r] = multiply_add(broadcast(rows[r][p * product.a.column_stride]), factor, sums[r]); });
      }
      unrolled<together>([&](int r) {
        if (i + r < product.m) product.finish(i + r, j, sums[r][0]);
      });
    }
  }
}

// A row reads each weight once, so it widens them in its registers. More rows share a panel that stays in the cache.
template <Half Stored>
void multiply_halves(const Product<float, Stored>& product) {
  const auto& [m, n, k, out, a, b, accumulate, bias, no_panels] = product;
  if (m == 1 && k >= shortest_by_lanes<float>) return multiply_vector(product, a, b);
  const int64_t width = std::max<int64_t>(128, round_up((64 << 10) / (k + 1), 64));
  const Scratch memory(k * std::min(n, 2 * width) * int64_t{sizeof(float)});
  for (int64_t j = 0, columns = 0; j < n; j += columns) {
    // The last panel takes the remainder, since a narrow one would be summed in another order.
    columns = n - j < 2 * width ? n - j : width;
    Matrix<float> panel{memory.as<float>(), columns};
    if (b.row_stride == 1) {
      panel = {panel.data, 1, k};
      widen_matrix(panel.transposed(), b.from(0, j).transposed(), columns, k);
    } else {
      widen_matrix(panel, b.from(0, j), k, columns);
    }
    multiply<float>({m, columns, k, out.from(0, j), a, panel, accumulate, bias ? bias + j : nullptr});
  }
}

}  // namespace

template <class T>
void multiply(const Product<T>& product) {
  const int64_t m = product.m, n = product.n, k = product.k;
  if (m == 0 || n == 0) return;
  if ((m == 1 || n == 1) && k >= shortest_by_lanes<T>) return multiply_vector(product);
  if (n <= std::min(4, lanes<T> / 2) && k >= 4 * n * lanes<T>) return multiply_narrow(product);
  if (divide_up(m, 4) * n * (k + 2) <= 40) return multiply_tiny(product);
  (m == 1 || n == 1) && m* n >= 8 * lanes<T> ? multiply_vector(product) : multiply_by_tiles(product);
}

// to[panel][k, panel_width]. Contiguous rows are taken whole, so that each is read as one stream.
template <class T>
void pack_panels(T* to, Matrix<const T> b, int64_t k, int64_t n) {
  const int64_t by_rows = b.column_stride == 1 ? n - n % panel_width<T> : 0;
  for (int64_t p = 0; p < k; ++p) {
    for (int64_t j = 0; j < by_rows; j += panel_width<T>) {
      T* row = to + j * k + p * panel_width<T>;
      unrolled<tile_packets>([&](int c) { store(row + c * lanes<T>, load(b.at(p) + j + c * lanes<T>)); });
    }
  }
  for (int64_t j = by_rows; j < n; j += panel_width<T>) {
    pack_rows<T>({to + j * k, panel_width<T>}, b.from(0, j), k, std::min(panel_width<T>, n - j));
  }
}

template <class T>
void rotate_pairs(T* x, T* y, int64_t count, T c, T s) {
  for_packets<T>(count, [=](auto cursor) {
    const Packet<T> first = cursor.load(x), second = cursor.load(y);
    cursor.store(x, c * first + s * second);
    cursor.store(y, c * second - s * first);
  });
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);

TOPCELL_DEFINE_WIDE(ProductTable, product){multiply<float>,
                                           multiply<double>,
                                           multiply_halves<Float16>,
                                           multiply_halves<Bfloat16>,
                                           {pack_panels<float>, pack_panels<double>},
                                           {rotate_pairs<float>, rotate_pairs<double>}};

}  // namespace topcell::kernels
