#pragma once

#include <span>

#include "kernels/layout/move.h"
#include "kernels/layout/view.h"

namespace topcell::kernels {

inline constexpr int max_operands = 4;

/// A dimension that several operands share, with each one's stride in bytes.
struct Axis {
  int64_t size;
  int64_t strides[max_operands];
};

struct TileShape {
  int64_t rows;
  int64_t columns;
};

/// A rectangle of the two innermost axes, and where it starts in each operand.
struct Tile {
  int64_t offsets[max_operands];
  int64_t rows;
  int64_t columns;
  /// Its number among the tiles along each of those axes.
  int64_t row_number;
  int64_t column_number;
};

/// An order in which to visit the elements of several operands together. It has at least two axes, innermost first.
struct Walk {
  int rank = 0;
  Axis axes[max_rank];

  /// Over `out`, which is operand 0, and inputs that broadcast to it, with as few axes as their strides allow.
  Walk(View out, std::span<const View> inputs);
  Walk(Axis columns, Axis rows, Axis outer) : rank(outer.size == 1 ? 2 : 3) {
    axes[0] = columns;
    axes[1] = rows;
    axes[2] = outer;
  }

  const Axis& columns() const { return axes[0]; }
  const Axis& rows() const { return axes[1]; }

  /// A tile of the operand whose memory starts at `data`.
  Grid grid(int operand, void* data, const Tile& tile) const {
    return {static_cast<char*>(data) + tile.offsets[operand], rows().strides[operand], columns().strides[operand]};
  }

  /// The shape of tiles that are as wide as they may be, and have at most `elements`.
  TileShape tile_shape(int64_t elements, int64_t widest) const {
    const int64_t width = columns().size < widest ? columns().size : widest;
    return {rows().size * width <= elements ? rows().size : elements / width, width};
  }

  /// Makes rows of the axis along which the operand is densest, so that a tile uses all of each cache line it reads.
  void face(int operand);

  /// Calls `body(tile)` for tiles of at most that size that cover the walk, on several threads if that pays.
  template <class Body>
  void for_tiles(TileShape shape, const Body& body) const {
    if (rank == 2 && rows().size <= shape.rows && columns().size <= shape.columns) {
      if (columns().size > 0) body(Tile{{}, rows().size, columns().size, 0, 0});
    } else {
      run_tiles(
          shape, [](const void* context, const Tile& tile) { (*static_cast<const Body*>(context))(tile); }, &body);
    }
  }

 private:
  void run_tiles(TileShape shape, void (*body)(const void* context, const Tile& tile), const void* context) const;
};

/// How many pieces of `piece` elements cover `count`.
constexpr int64_t pieces(int64_t count, int64_t piece) { return count <= piece ? count > 0 : (count - 1) / piece + 1; }

}  // namespace topcell::kernels
