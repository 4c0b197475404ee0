#include "kernels/layout/move_table.h"

#include "kernels/wide/tile.h"

namespace topcell::kernels {
namespace {

// Shuffles are cheapest within 16 bytes, which hold this many elements.
template <class T>
constexpr int least_side = 16 / sizeof(T);

// Unlike `memcpy`, a store through this cannot change a pointer or a stride, so those stay in registers.
template <class T, int count>
struct [[gnu::packed]] Unaligned {
  typename VectorOf<T, count>::type vector;
};

// Transposes the squares of 16 bytes that lie side by side in `least_side` rows.
template <class T, int side, class Row>
void transpose_least_squares(Row* rows) {
  constexpr int small = least_side<T>;
  constexpr auto low_halves = [](int i) { return i / small * small + i % small / 2 + i % 2 * side; };
  constexpr auto high_halves = [](int i) { return i / small * small + (small + i % small) / 2 + i % 2 * side; };
  unrolled<small / 2>([&](int) {
    Row mixed[small];
    unrolled<small / 2>([&](int r) {
      mixed[2 * r] = shuffled(rows[r], rows[r + small / 2], low_halves);
      mixed[2 * r + 1] = shuffled(rows[r], rows[r + small / 2], high_halves);
    });
    unrolled<small>([&](int r) { rows[r] = mixed[r]; });
  });
}

// A square is transposed once its four quarters are, and the two that lie off its diagonal have changed places.
template <int side, int quarter, class Row>
void swap_quarters(Row* rows) {
  if constexpr (quarter < side) {
    unrolled<side>([&](int r) {
      if (r & quarter) return;
      const Row upper = rows[r], lower = rows[r + quarter];
      rows[r] = shuffled(upper, lower, [](int i) { return i & quarter ? side + i - quarter : i; });
      rows[r + quarter] = shuffled(upper, lower, [](int i) { return i & quarter ? side + i : i + quarter; });
    });
    swap_quarters<side, 2 * quarter>(rows);
  }
}

template <int side, class T>
void transpose_square(T* to, int64_t to_stride, const T* from, int64_t from_stride) {
  typename VectorOf<T, side>::type rows[side];
  unrolled<side>([&](int r) { std::memcpy(&rows[r], from + r * from_stride, sizeof rows[r]); });
  unrolled<side / least_side<T>>([&](int band) { transpose_least_squares<T, side>(rows + band * least_side<T>); });
  swap_quarters<side, least_side<T>>(rows);
  unrolled<side>([&](int r) { reinterpret_cast<Unaligned<T, side>*>(to + r * to_stride)->vector = rows[r]; });
}

// Calls `body(start)` for pieces of size `step` that cover [begin, end). The last may overlap what comes before it.
template <class Body>
void cover(int64_t begin, int64_t end, int64_t step, Body body) {
  for (int64_t start = begin; start < end; start += step) body(std::min(start, end - step));
}

// It takes the largest squares that fit, so that each cache line is visited as seldom as may be.
template <int side, class T>
[[gnu::flatten, gnu::noinline]] void transpose(Matrix<T> to, Matrix<const T> from, int64_t rows, int64_t columns) {
  if constexpr (side > least_side<T>) {
    if (std::min(rows, columns) < side) return transpose<side / 2>(to, from, rows, columns);
  }
  const auto square = [=](int64_t i, int64_t j) {
    transpose_square<side>(to.at(i) + j, to.row_stride, from.at(0, j) + i, from.column_stride);
  };
  // Stores to rows that lie far apart may evict each other, so the inner loop runs along such rows. Otherwise it runs
  // along the side whose lines are further apart, which is likelier to be out of the cache.
  constexpr int64_t band = 512, far_apart = 1024 / sizeof(T);
  if (to.row_stride >= far_apart || to.row_stride > std::abs(from.column_stride)) {
    for (int64_t left = 0; left < columns; left += band) {
      cover(0, rows, side,
            [&](int64_t i) { cover(left, std::min(columns, left + band), side, [&](int64_t j) { square(i, j); }); });
    }
  } else {
    for (int64_t top = 0; top < rows; top += band) {
      cover(0, columns, side,
            [&](int64_t j) { cover(top, std::min(rows, top + band), side, [&](int64_t i) { square(i, j); }); });
    }
  }
}

// Element e of the packets `out`, taken as one array, is element `source(e)` of the packets `in`.
template <int count, int index = 0, class P, class Source>
void regroup(P* out, const P* in, Source source) {
  constexpr int width = lanes<LaneOf<P>>;
  out[index] = shuffled(in[0], in[1], [](int i) { return Source{}(index * width + i) % (2 * width); });
  if constexpr (count == 3) {
    out[index] = shuffled(out[index], in[2], [](int i) {
      const int element = Source{}(index * width + i);
      return element < 2 * width ? i : element - width;
    });
  }
  if constexpr (index + 1 < count) regroup<count, index + 1>(out, in, source);
}

// Two or three lines are too few for a square. These are for a side that has them woven together, as a pixel has its
// colours. to[length, count] = from[count, length]
template <int count, class T>
[[gnu::flatten]] void weave(T* to, Matrix<const T> from, int64_t length) {
  cover(0, length, lanes<T>, [&](int64_t at) {
    Packet<T> lines[count], woven[count];
    unrolled<count>([&](int k) { lines[k] = load(from.at(k) + at); });
    regroup<count>(woven, lines, [](int e) { return e % count * lanes<T> + e / count; });
    unrolled<count>([&](int k) { store(to + at * count + k * lanes<T>, woven[k]); });
  });
}

// to[count, length] = from[length, count]
template <int count, class T>
[[gnu::flatten]] void unweave(Matrix<T> to, const T* from, int64_t length) {
  cover(0, length, lanes<T>, [&](int64_t at) {
    Packet<T> lines[count], woven[count];
    unrolled<count>([&](int k) { woven[k] = load(from + at * count + k * lanes<T>); });
    regroup<count>(lines, woven, [](int e) { return e % lanes<T> * count + e / lanes<T>; });
    unrolled<count>([&](int k) { store(to.at(k) + at, lines[k]); });
  });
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
    store(to + at, shuffled(packet, packet, [](int i) { return lanes<T> - 1 - i; }));
  });
}

template <class T>
void copy_every_other(T* to, const T* from, int64_t count) {
  for_packets<T>(count, [&](auto cursor) {
    const int64_t span = 2 * cursor.count - 1, in_low = std::min<int64_t>(span, lanes<T>);
    const T* first = from + 2 * cursor.at;
    const Packet<T> low = load_first(first, in_low), high = load_first(first + in_low, span - in_low);
    cursor.store(to, shuffled(low, high, [](int i) { return 2 * i; }));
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
  } else if (from.row_stride == 1 && (columns == 2 || columns == 3) && to.row_stride == columns && rows >= lanes<T>) {
    (columns == 2 ? weave<2, T> : weave<3, T>)(to.data, from.transposed(), rows);
  } else if (from.column_stride == 0) {
    for (int64_t i = 0; i < rows; ++i) {
      const Packet<T> copies = repeated_bits(from.at(i));
      for_packets<T>(columns, [&](auto cursor) { cursor.store(to.at(i), copies); });
    }
  } else if (from.row_stride == 1 && (rows == 2 || rows == 3) && from.column_stride == rows && columns >= lanes<T>) {
    (rows == 2 ? unweave<2, T> : unweave<3, T>)(to, from.data, columns);
  } else if (from.row_stride == 1 && std::min(rows, columns) >= least_side<T>) {
    transpose<lanes<T>>(to, from, rows, columns);
  } else if (from.column_stride == 2 && 2 * columns >= lanes<T>) {
    for (int64_t i = 0; i < rows; ++i) copy_every_other(to.at(i), from.at(i), columns);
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
