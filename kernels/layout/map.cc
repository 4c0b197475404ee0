#include "kernels/layout/map.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/layout/map_table.h"
#include "kernels/layout/move.h"
#include "kernels/layout/walk.h"
#include "kernels/machine/scratch.h"

namespace topcell::kernels {
namespace {

constexpr int max_inputs = max_operands - 1;
// Gathered tiles stay in the first-level cache.
constexpr int64_t gathered_tile = 2048;
// A transposed one is larger, so that both reading and writing run along several cache lines.
constexpr int64_t transposed_tile = 32768;
constexpr int64_t transposed_width = 512;
// Rows shorter than this are joined, since a call for each would cost more than gathering them.
constexpr int64_t short_row = 24;
// If there are few rows, or the loop has a form that takes many at once, only rows shorter than this are joined.
constexpr int64_t shortest_row = 8;

// How a map is cut into calls of its loop. Bit k of each mask is for input k.
struct Plan {
  TileShape tile;
  // Whether one call serves all the rows of a tile.
  bool joined = false;
  unsigned repeated = 0;
  unsigned gathered = 0;
};

Plan plan_for(Walk& walk, int64_t out_bytes, std::span<const View> inputs, bool takes_rows) {
  const Axis &columns = walk.columns(), &rows = walk.rows();
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (std::abs(columns.strides[k + 1]) <= item_size(inputs[k].dtype)) continue;
    walk.face(k + 1);
    break;
  }
  Plan plan;
  plan.joined = columns.size < short_row && rows.size > 1 && rows.strides[0] == columns.size * out_bytes &&
                (columns.size < shortest_row || (rows.size >= short_row && !takes_rows));
  bool transposes = false;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const int64_t stride = columns.strides[k + 1];
    const bool even = !plan.joined || rows.strides[k + 1] == stride * columns.size;
    if (even && stride == 0) {
      plan.repeated |= 1 << k;
    } else if (!even || stride != item_size(inputs[k].dtype)) {
      plan.gathered |= 1 << k;
      transposes |= !plan.joined && std::abs(rows.strides[k + 1]) < std::abs(stride) && rows.size > 1;
    }
  }
  int64_t tile = plan.gathered ? gathered_tile : serial_map_limit;
  if (transposes) tile = transposed_tile;
  plan.tile = walk.tile_shape(tile, transposes ? transposed_width : tile);
  return plan;
}

}  // namespace

void map(MapLoop loop, View out, std::span<const View> inputs) {
  Walk walk(out, inputs);
  const RowsLoop rows_loop = walk.rows().size > 1 ? map_table().rows_loop(loop) : nullptr;
  const Plan plan = plan_for(walk, item_size(out.dtype), inputs, rows_loop != nullptr);
  int64_t widest_item = 0;
  for (const View& input : inputs) widest_item = std::max(widest_item, item_size(input.dtype));
  const int64_t buffer_bytes = plan.tile.rows * plan.tile.columns * widest_item;
  const auto run_tile = [&](const Tile& tile, char* buffers) {
    const void* starts[max_inputs];
    int64_t row_strides[max_inputs];
    for (size_t k = 0; k < inputs.size(); ++k) {
      Grid grid = walk.grid(k + 1, inputs[k].data, tile);
      if (plan.gathered >> k & 1) {
        const int64_t bytes = item_size(inputs[k].dtype);
        const Grid dense{buffers + k * buffer_bytes, tile.columns * bytes, bytes};
        move_grid(dense, grid, tile.rows, tile.columns, bytes);
        grid = dense;
      }
      starts[k] = grid.data;
      row_strides[k] = grid.row_stride;
    }
    char* to = out.as<char>() + tile.offsets[0];
    if (plan.joined) return loop(to, starts, plan.repeated, tile.rows * tile.columns);
    if (rows_loop) {
      return rows_loop(to, starts, plan.repeated, tile.columns, {tile.rows, walk.rows().strides[0], row_strides});
    }
    for (int64_t row = 0; row < tile.rows; ++row) {
      loop(to + row * walk.rows().strides[0], starts, plan.repeated, tile.columns);
      for (size_t k = 0; k < inputs.size(); ++k) starts[k] = static_cast<const char*>(starts[k]) + row_strides[k];
    }
  };
  walk.for_tiles(plan.tile, [&](const Tile& tile) {
    // The temporary `Scratch` lives until `run_tile` has returned.
    run_tile(tile, plan.gathered ? Scratch(inputs.size() * buffer_bytes).as<char>() : nullptr);
  });
}

}  // namespace topcell::kernels
