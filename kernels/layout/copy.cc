#include "kernels/layout/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/layout/convert.h"
#include "kernels/layout/dense.h"
#include "kernels/layout/move.h"
#include "kernels/layout/walk.h"

namespace topcell::kernels {
namespace {

constexpr int64_t run_tile = 16384;
constexpr int64_t transposed_side = 64;

void move(Walk walk, void* out, void* in, int64_t bytes) {
  const Axis &columns = walk.columns(), &rows = walk.rows();
  int64_t elements = run_tile, widest = run_tile;
  if (rows.size > 1 && (std::abs(columns.strides[0]) > bytes || std::abs(columns.strides[1]) > bytes)) {
    walk.face(std::abs(columns.strides[1]) > bytes ? 1 : 0);
    elements = transposed_side * transposed_side;
    widest = elements / std::min(rows.size, transposed_side);
  }
  walk.for_tiles(walk.tile_shape(elements, widest), [&](const Tile& tile) {
    move_grid(walk.grid(0, out, tile), walk.grid(1, in, tile), tile.rows, tile.columns, bytes);
  });
}

void move(View out, View in) { move(Walk(out, {&in, 1}), out.data, in.data, item_size(out.dtype)); }

}  // namespace

void copy(View out, View in) {
  const int64_t count = element_count(out);
  if (count == 0) return;
  const bool one_to_one = is_contiguous(out) && element_count(in) == count;
  if (out.dtype == in.dtype) {
    if (!one_to_one || count > run_tile || !is_contiguous(in)) return move(out, in);
    std::memcpy(out.data, in.data, count * item_size(out.dtype));
    return;
  }
  const MapLoop conversion = conversion_loop(out.dtype, in.dtype);
  if (one_to_one) return map(conversion, out, {&in, 1});
  const DenseScratch converted(in, out.dtype);
  map(conversion, converted.view(), {&in, 1});
  move(out, converted.view());
}

// The range is cut into boxes. Each is some steps along one axis, and all of the axes inside that.
void copy_range(void* out, const View& in, const View& shape, int64_t begin, int64_t count) {
  const int64_t item = item_size(in.dtype);
  const Walk whole({nullptr, in.dtype, shape.rank, shape.sizes, shape.strides}, {&in, 1});
  for (int64_t done = 0; done < count;) {
    Walk box = whole;
    char* from = in.as<char>();
    int64_t box_count = 1;
    bool may_grow = true;
    for (int64_t d = 0, rest = begin + done; d < whole.rank; rest /= whole.axes[d++].size) {
      const Axis& axis = whole.axes[d];
      const int64_t index = rest % axis.size;
      from += index * axis.strides[1];
      box.axes[d].size = may_grow ? std::min(axis.size - index, (count - done) / box_count) : 1;
      box_count *= box.axes[d].size;
      may_grow &= box.axes[d].size == axis.size;
    }
    while (box.rank > 2 && box.axes[box.rank - 1].size == 1) --box.rank;
    move(box, static_cast<char*>(out) + done * item, from, item);
    done += box_count;
  }
}

int64_t least_quick_range(const View& in) {
  int64_t length = 1, least = 1, least_stride = INT64_MAX;
  for (int d = in.rank - 1; d >= 0; length *= in.sizes[d--]) {
    const int64_t stride = std::abs(in.strides[d]);
    if (in.sizes[d] == 1 || stride == 0 || stride >= least_stride) continue;
    least_stride = stride;
    least = length == 1 ? 1 : length * std::min(in.sizes[d], transposed_side);
  }
  return least;
}

}  // namespace topcell::kernels
