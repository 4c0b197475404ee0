#include "kernels/reduce.h"

#include <cstring>
#include <limits>

#include "kernels/copy.h"
#include "kernels/dense.h"
#include "kernels/walk.h"
#include "kernels/wide/reduce.h"
#include "kernels/wrapping.h"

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

  static constexpr ReduceLoops loops{rows, columns};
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

// Writes [outer, blocks, inner].
void reduce_blocks(const ReduceLoops& loops, char* out, const char* in, const Lines& lines, int64_t blocks) {
  const int64_t item = item_size(lines.dtype), row = lines.inner * item;
  const Axis along{lines.length, {0, row}}, outer{lines.outer, {blocks * row, lines.length * row}};
  if (lines.inner == 1) {
    const Walk walk(along, outer, {1, {}});
    walk.for_tiles(walk.tile_shape(row_block, row_block), [&](const Tile& tile) {
      loops.rows(out + tile.offsets[0] + tile.column_number * item, in + tile.offsets[1], tile.rows, tile.columns);
    });
  } else {
    const Walk walk({lines.inner, {item, item}}, along, outer);
    walk.for_tiles({block_length(lines), strip_width}, [&](const Tile& tile) {
      loops.columns(out + tile.offsets[0] + tile.row_number * row, in + tile.offsets[1], tile.columns, tile.rows,
                    lines.inner);
    });
  }
}

void reduce_lines(const ReduceLoops& loops, char* out, const char* in, const Lines& lines) {
  const int64_t blocks = pieces(lines.length, block_length(lines));
  if (blocks == 1) return reduce_blocks(loops, out, in, lines, 1);
  const Scratch partial(lines.outer * blocks * lines.inner * item_size(lines.dtype));
  reduce_blocks(loops, partial.as<char>(), in, lines, blocks);
  reduce_lines(loops, out, partial.as<char>(), {lines.dtype, lines.outer, blocks, lines.inner});
}

// Reduces the innermost run of neighbouring dimensions in `dims`, and then the rest. `in` is contiguous and not empty;
// it has the first `rank` of `sizes`, and then `inner` elements.
void reduce_runs(const ReduceLoops& loops, char* out, const char* in, const View& shape, unsigned dims, int rank,
                 int64_t inner) {
  Lines lines{shape.dtype, 1, 1, inner};
  for (; rank > 0 && !(dims >> (rank - 1) & 1); --rank) lines.inner *= shape.sizes[rank - 1];
  for (; rank > 0 && (dims >> (rank - 1) & 1 || shape.sizes[rank - 1] == 1); --rank)
    lines.length *= shape.sizes[rank - 1];
  for (int d = 0; d < rank; ++d) lines.outer *= shape.sizes[d];
  if ((dims & ((1u << rank) - 1)) == 0) return reduce_lines(loops, out, in, lines);
  const Scratch partial(lines.outer * lines.inner * item_size(lines.dtype));
  reduce_lines(loops, partial.as<char>(), in, lines);
  reduce_runs(loops, out, partial.as<char>(), shape, dims, rank, lines.inner);
}

}  // namespace

int64_t block_length(const Lines& lines) {
  return lines.inner == 1 ? row_block : lines.inner < strip_width ? column_block : far_column_block;
}

void reduce(Reduction reduction, void* out, View in, unsigned dims) {
  const ReduceLoops loops = loops_for(reduction, in.dtype);
  int64_t results = 1;
  for (int d = 0; d < in.rank; ++d) {
    if (in.sizes[d] == 1) dims &= ~(1u << d);
    if (!(dims >> d & 1)) results *= in.sizes[d];
  }
  if (element_count(in) == 0) return loops.rows(out, in.data, results, 0);
  const auto reduce_contiguous = [&](const char* data) {
    if (dims == 0) {
      std::memcpy(out, data, results * item_size(in.dtype));
    } else {
      reduce_runs(loops, static_cast<char*>(out), data, in, dims, in.rank, 1);
    }
  };
  if (is_contiguous(in)) return reduce_contiguous(in.as<char>());
  // A copy makes the order of each sum the same for any strides.
  const DenseScratch dense(in, in.dtype);
  copy(dense.view(), in);
  reduce_contiguous(dense.view().as<char>());
}

}  // namespace topcell::kernels
