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

void move(View out, View in) {
  Walk walk(out, {&in, 1});
  const int64_t bytes = item_size(out.dtype);
  const Axis &columns = walk.columns(), &rows = walk.rows();
  int64_t elements = run_tile, widest = run_tile;
  if (rows.size > 1 && (std::abs(columns.strides[0]) > bytes || std::abs(columns.strides[1]) > bytes)) {
    walk.face(std::abs(columns.strides[1]) > bytes ? 1 : 0);
    elements = transposed_side * transposed_side;
    widest = elements / std::min(rows.size, transposed_side);
  }
  walk.for_tiles(walk.tile_shape(elements, widest), [&](const Tile& tile) {
    move_grid(walk.grid(0, out.data, tile), walk.grid(1, in.data, tile), tile.rows, tile.columns, bytes);
  });
}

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

}  // namespace topcell::kernels
