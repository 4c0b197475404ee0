#include "kernels/families/reduce.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "kernels/families/careful.h"
#include "kernels/families/reduce_table.h"
#include "kernels/families/wrapping.h"
#include "kernels/layout/complex.h"
#include "kernels/layout/copy.h"
#include "kernels/layout/dense.h"
#include "kernels/layout/map.h"
#include "kernels/layout/matrix.h"
#include "kernels/layout/walk.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

using enum Reduction;

template <class T, Reduction reduction>
struct IntegerLoops {
  using Limits = std::numeric_limits<T>;
  static constexpr T identity = reduction == sum    ? 0
                                : reduction == prod ? 1
                                : reduction == max  ? Limits::min()
                                                    : Limits::max();

  static T combine(T a, T b) {
    if constexpr (reduction == sum || reduction == prod) {
      const auto result = reduction == sum ? wrapping(a) + wrapping(b) : wrapping(a) * wrapping(b);
      return static_cast<T>(result);
    }
    return (reduction == max ? a > b : a < b) ? a : b;
  }

  static void lines(T* out, const T* in, int64_t count, int64_t line_stride, int64_t length, int64_t stride) {
    for (int64_t line = 0; line < count; ++line) {
      T result = identity;
      for (int64_t i = 0; i < length; ++i) result = combine(result, in[line * line_stride + i * stride]);
      out[line] = result;
    }
  }

  static void rows(void* out, const void* in, int64_t count, int64_t length) {
    lines(static_cast<T*>(out), static_cast<const T*>(in), count, length, length, 1);
  }

  static void columns(void* out, const void* in, int64_t count, int64_t length, int64_t stride) {
    lines(static_cast<T*>(out), static_cast<const T*>(in), count, 1, length, stride);
  }

  static constexpr ReduceLoops loops{rows, columns, columns};
};

ReduceLoops loops_for(Reduction reduction, DType dtype) {
  const int index = static_cast<int>(reduction);
  return with_type(dtype, [&]<class T>() {
    if constexpr (std::is_floating_point_v<T>) {
      return (sizeof(T) == 4 ? reduce_table().floats : reduce_table().doubles)[index];
    } else {
      static constexpr ReduceLoops loops[] = {IntegerLoops<T, sum>::loops, IntegerLoops<T, prod>::loops,
                                              IntegerLoops<T, max>::loops, IntegerLoops<T, min>::loops};
      return loops[index];
    }
  });
}

// A long line is reduced in blocks, and then their results are, so a sum's error grows with the log of its length.
constexpr int64_t row_block = 4096;
constexpr int64_t column_block = 64;
// Rows that lie pages apart are as many streams, and a processor prefetches only so many.
constexpr int64_t far_column_block = 16;
constexpr int64_t strip_width = 1024;

// The next two write [outer, blocks, inner], as operand 0 of a walk whose operand 1 is the input.
// Here each line lies along the walk's columns.
void reduce_rows(const ReduceLoops& loops, char* out, char* in, Walk walk, int64_t item) {
  walk.face(1);
  const int64_t step = walk.columns().strides[1], out_step = walk.rows().strides[0], in_step = walk.rows().strides[1];
  const bool turned = step != item && in_step == item && walk.rows().size >= 8;
  const TileShape shape = turned ? TileShape{strip_width / 2, row_block} : walk.tile_shape(row_block, row_block);
  walk.for_tiles(shape, [&](const Tile& tile) {
    const Grid from = walk.grid(1, in, tile), to{out + tile.offsets[0] + tile.column_number * item, 0, out_step};
    const int64_t row_bytes = tile.columns * item;
    const bool is_dense = step == item && (tile.rows == 1 || in_step == row_bytes);
    if (is_dense && (tile.rows == 1 || out_step == item))
      return loops.rows(to.data, from.data, tile.rows, tile.columns);
    const Scratch results(tile.rows * item), gathered(turned ? 0 : tile.rows * row_bytes);
    if (turned) {
      loops.turned_rows(results.as<char>(), from.data, tile.rows, tile.columns, step / item);
    } else {
      move_grid({gathered.as<char>(), row_bytes, item}, from, tile.rows, tile.columns, item);
      loops.rows(results.as<char>(), gathered.as<char>(), tile.rows, tile.columns);
    }
    move_grid(to, {results.as<char>(), 0, item}, 1, tile.rows, item);
  });
}

// Here each line lies along the walk's rows.
void reduce_columns(const ReduceLoops& loops, char* out, char* in, const Walk& walk, const Lines& lines) {
  constexpr int64_t gathered_rows = 4 * column_block, gathered_bytes = 64;
  const int64_t item = item_size(lines.dtype), block = block_length(lines), out_step = lines.inner * item;
  const bool is_dense = walk.columns().strides[1] == item;
  const int64_t blocks = !is_dense ? row_block / block : lines.inner < 16 ? 16 : 1;
  walk.for_tiles({blocks * block, is_dense ? strip_width : gathered_bytes / item}, [&](const Tile& tile) {
    char* const to = out + tile.offsets[0] + tile.row_number * blocks * out_step;
    const auto reduce_band = [&](int64_t top, int64_t rows, const Grid& band) {
      for (int64_t i = 0, number = top / block; i < rows; i += block, ++number) {
        loops.columns(to + number * out_step, band.data + i * band.row_stride, tile.columns, std::min(block, rows - i),
                      band.row_stride / item);
      }
    };
    const Grid from = walk.grid(1, in, tile);
    if (is_dense) return reduce_band(0, tile.rows, from);
    if (tile.columns * item < gathered_bytes && tile.rows == row_block) {
      // So few lines would leave lanes empty. The blocks of each line take their place.
      const Scratch turned((row_block + blocks) * item);
      char* const results = turned.as<char>() + row_block * item;
      for (int64_t j = 0; j < tile.columns; ++j) {
        const Grid by_blocks{from.data + j * from.column_stride, from.row_stride, block * from.row_stride};
        move_grid({turned.as<char>(), blocks * item, item}, by_blocks, block, blocks, item);
        loops.columns(results, turned.as<char>(), blocks, block, blocks);
        move_grid({to + j * item, 0, out_step}, {results, 0, item}, 1, blocks, item);
      }
      return;
    }
    const Scratch memory(gathered_rows * gathered_bytes);
    const Grid gathered{memory.as<char>(), gathered_bytes, item};
    for (int64_t top = 0; top < tile.rows; top += gathered_rows) {
      const int64_t rows = std::min(gathered_rows, tile.rows - top);
      move_grid(gathered, {from.data + top * from.row_stride, from.row_stride, from.column_stride}, rows, tile.columns,
                item);
      reduce_band(top, rows, gathered);
    }
  });
}

// Sizes and strides to edit.
struct Layout {
  int64_t sizes[max_rank];
  int64_t strides[max_rank];

  explicit Layout(const View& view) {
    for (int d = 0; d < view.rank; ++d) {
      sizes[d] = view.sizes[d];
      strides[d] = view.strides[d];
    }
  }

  View over(void* data, const View& like) const { return {data, like.dtype, like.rank, sizes, strides}; }

  void make_contiguous(int rank) {
    int64_t stride = 1;
    for (int d = rank - 1; d >= 0; stride *= sizes[d--]) strides[d] = stride;
  }

  // Makes one dimension of `d` and the next, in the place of `d`, unless no single stride steps through both.
  bool join(int d) {
    if (sizes[d] != 1 && strides[d] != strides[d + 1] * sizes[d + 1]) return false;
    sizes[d] *= std::exchange(sizes[d + 1], 1);
    strides[d] = strides[d + 1];
    return true;
  }
};

// `to` has the sizes of `from`, and a stride of 0 along the lines.
void reduce_blocks(const ReduceLoops& loops, const View& to, const View& from, const Lines& lines) {
  Walk walk(to, {&from, 1});
  if (lines.inner == 1) return reduce_rows(loops, to.as<char>(), from.as<char>(), walk, item_size(lines.dtype));
  for (int d = 2; walk.rows().strides[0] != 0; ++d) std::swap(walk.axes[1], walk.axes[d]);
  reduce_columns(loops, to.as<char>(), from.as<char>(), walk, lines);
}

int64_t result_count(const View& in, unsigned dims) {
  int64_t count = 1;
  for (int d = 0; d < in.rank; ++d) count *= dims >> d & 1 ? 1 : in.sizes[d];
  return count;
}

void reduce_runs(Reduction reduction, void* out, const View& in, unsigned dims);

// Reduces all of a permuted `in` as it would a contiguous copy, which is made piece by piece and stays in the cache.
void reduce_gathered(Reduction reduction, void* out, const View& in) {
  const ReduceLoops loops = loops_for(reduction, in.dtype);
  const int64_t count = element_count(in), item = item_size(in.dtype), blocks = pieces(count, row_block), step = 1;
  const int64_t piece = round_up(8 * row_block, least_quick_range(in));
  Layout dense(in);
  dense.make_contiguous(in.rank);
  const Scratch partial(blocks * item);
  for_ranges(count, piece, static_cast<double>(count) / 8, [&](int64_t begin, int64_t end) {
    // A piece has the blocks that start in it, so it reads on to the end of its last one.
    end = std::min(count, round_up(end, row_block));
    const Scratch gathered((end - begin) * item);
    copy_range(gathered.as<void>(), in, dense.over(nullptr, in), begin, end - begin);
    for (int64_t first = round_up(begin, row_block); first < end; first += row_block) {
      char* to = blocks == 1 ? static_cast<char*>(out) : partial.as<char>() + first / row_block * item;
      loops.rows(to, gathered.as<char>() + (first - begin) * item, 1, std::min(row_block, end - first));
    }
  });
  if (blocks == 1) return;
  reduce_runs(reduction == sum_of_squares ? sum : reduction, out, {partial.as<void>(), in.dtype, 1, &blocks, &step}, 1);
}

// Reduces the innermost run of neighbouring dimensions in `dims` by blocks, and then what is left.
// `in` is not empty, and none of `dims` has size 1.
void reduce_runs(Reduction reduction, void* out, const View& in, unsigned dims) {
  Layout from(in);
  int dim = static_cast<int>(std::bit_width(dims)) - 1;
  for (; dim > 0 && (dims >> (dim - 1) & 1 || in.sizes[dim - 1] == 1); --dim) {
    if (from.join(dim - 1)) continue;
    // A copy makes the order of each sum the same for any strides.
    if (result_count(in, dims) == 1) return reduce_gathered(reduction, out, in);
    const DenseScratch dense(in, in.dtype);
    copy(dense.view(), in);
    return reduce_runs(reduction, out, dense.view(), dims);
  }
  Lines lines{in.dtype, 1, from.sizes[dim], 1};
  for (int d = 0; d < in.rank; ++d) (d < dim ? lines.outer : lines.inner) *= d == dim ? 1 : from.sizes[d];
  Layout to = from;
  const int64_t blocks = to.sizes[dim] = pieces(lines.length, block_length(lines));
  to.make_contiguous(in.rank);
  const auto reduce_into = [&](void* data) {
    Layout spread = to;
    spread.sizes[dim] = lines.length;
    spread.strides[dim] = 0;
    reduce_blocks(loops_for(reduction, in.dtype), spread.over(data, in), from.over(in.data, in), lines);
  };
  const unsigned left = (dims & ((1u << dim) - 1)) | (blocks > 1 ? 1u << dim : 0);
  if (left == 0) return reduce_into(out);
  const Scratch partial(lines.outer * blocks * lines.inner * item_size(in.dtype));
  reduce_into(partial.as<void>());
  reduce_runs(reduction == sum_of_squares ? sum : reduction, out, to.over(partial.as<void>(), in), left);
}

// Reduces all of a permuted `in` in the order of its memory. Says whether that gave the bits that any order gives: it
// does unless it adds or multiplies floats, or ends in a zero or a NaN, of which there are several.
bool reduces_in_any_order(Reduction reduction, void* out, const View& in) {
  if (is_floating(in.dtype) && reduction != max && reduction != min) return false;
  Layout sorted(in);
  for (int d = 1; d < in.rank; ++d) {
    for (int e = d; e > 0 && sorted.strides[e - 1] < sorted.strides[e]; --e) {
      std::swap(sorted.strides[e - 1], sorted.strides[e]);
      std::swap(sorted.sizes[e - 1], sorted.sizes[e]);
    }
  }
  if (!is_contiguous(sorted.over(in.data, in))) return false;
  const int64_t count = element_count(in), step = 1;
  reduce_runs(reduction, out, {in.data, in.dtype, 1, &count, &step}, 1);
  return !is_floating(in.dtype) ||
         with_float_type(in.dtype, [&]<class T>() { return std::abs(*static_cast<T*>(out)) > 0; });
}

// A product that is no normal number may have left the range on its way, and come back.
template <class T>
void redo_products(T* out, const View& in, unsigned dims) {
  ReducedLines(in, dims).redo_where<T>(
      [&](int64_t line) { return !std::isnormal(out[line]); },
      [&](int64_t line, std::span<const T> elements, const View&) {
        out[line] = static_cast<T>(std::accumulate(elements.begin(), elements.end(), 1.0L, std::multiplies()));
      });
}

// `prod` is the one reduction of complex numbers. Each is made in double precision, in the order of its line.
void multiply_complex_lines(void* out, const View& in, unsigned dims) {
  const ReducedLines lines(in, dims);
  with_complex_type(in.dtype, [&]<class T>() {
    for (int64_t line = 0; line < lines.count(); ++line) {
      const View strided = lines.line_of(in, line);
      const DenseScratch gathered(strided, complex128);
      copy(gathered.view(), strided);
      const auto* first = gathered.view().as<std::complex<double>>();
      static_cast<T*>(out)[line] =
          T(std::accumulate(first, first + lines.length(), std::complex(1.0), std::multiplies()));
    }
  });
}

// A small contiguous input whose `dims` are neighbours needs no walk, if each line is one block. Says whether it was
// such.
bool reduces_directly(Reduction reduction, void* out, const View& in, unsigned dims) {
  Lines lines{in.dtype, 1, 1, 1};
  for (int d = 0; d < in.rank; ++d) {
    if (dims >> d & 1) {
      if (lines.inner > 1) return false;
      lines.length *= in.sizes[d];
    } else {
      (lines.length > 1 ? lines.inner : lines.outer) *= in.sizes[d];
    }
  }
  const bool is_small = lines.outer * lines.length * lines.inner <= serial_map_limit;
  if (!is_small || lines.length > block_length(lines) || !is_contiguous(in)) return false;
  const ReduceLoops loops = loops_for(reduction, in.dtype);
  if (lines.inner == 1) {
    loops.rows(out, in.data, lines.outer, lines.length);
    return true;
  }
  const int64_t row_bytes = lines.inner * item_size(in.dtype);
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    loops.columns(static_cast<char*>(out) + outer * row_bytes, in.as<char>() + outer * lines.length * row_bytes,
                  lines.inner, lines.length, lines.inner);
  }
  return true;
}

}  // namespace

int64_t block_length(const Lines& lines) {
  return lines.inner == 1 ? row_block : lines.inner < strip_width ? column_block : far_column_block;
}

void reduce(Reduction reduction, void* out, View in, unsigned dims) {
  if (is_complex(in.dtype)) return multiply_complex_lines(out, in, dims);
  const int64_t results = result_count(in, dims);
  for (int d = 0; d < in.rank; ++d) {
    if (in.sizes[d] == 1) dims &= ~(1u << d);
  }
  if (element_count(in) == 0) return loops_for(reduction, in.dtype).rows(out, in.data, results, 0);
  if (results == 1 && !is_contiguous(in) && reduces_in_any_order(reduction, out, in)) return;
  if (dims == 0) {
    Layout dense(in);
    dense.make_contiguous(in.rank);
    if (reduction != sum_of_squares) return copy(dense.over(out, in), in);
    static const int square = find_map("square");
    return map(map_loop(square, in.dtype), dense.over(out, in), {&in, 1});
  }
  if (!reduces_directly(reduction, out, in, dims)) reduce_runs(reduction, out, in, dims);
  if (reduction == prod && is_floating(in.dtype)) {
    with_float_type(in.dtype, [&]<class T>() { redo_products(static_cast<T*>(out), in, dims); });
  }
}

}  // namespace topcell::kernels
