#include "kernels/layout/walk.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "kernels/layout/map.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

// Whether stepping along `outer` continues `inner` in every operand.
bool continues(const Axis& inner, const Axis& outer) {
  bool same = true;
  for (int k = 0; k < max_operands; ++k) same &= outer.strides[k] == inner.strides[k] * inner.size;
  return same;
}

// Steps through the tiles of a walk, innermost axis first.
class TileCursor {
 public:
  TileCursor(const Walk& walk, TileShape shape, int64_t start) : walk_(walk) {
    for (int d = 0; d < walk.rank; ++d) {
      steps_[d] = d == 0 ? shape.columns : d == 1 ? shape.rows : 1;
      counts_[d] = pieces(walk.axes[d].size, steps_[d]);
      if (start == 0) continue;
      move(d, start % counts_[d]);
      start /= counts_[d];
    }
  }

  const Tile& tile() {
    tile_.column_number = numbers_[0];
    tile_.row_number = numbers_[1];
    tile_.columns = std::min(steps_[0], walk_.columns().size - numbers_[0] * steps_[0]);
    tile_.rows = std::min(steps_[1], walk_.rows().size - numbers_[1] * steps_[1]);
    return tile_;
  }

  void advance() {
    for (int d = 0; d < walk_.rank; ++d) {
      if (numbers_[d] + 1 < counts_[d]) return move(d, 1);
      if (numbers_[d] > 0) move(d, -numbers_[d]);
    }
  }

 private:
  void move(int d, int64_t tiles) {
    numbers_[d] += tiles;
    for (int k = 0; k < max_operands; ++k) tile_.offsets[k] += tiles * steps_[d] * walk_.axes[d].strides[k];
  }

  const Walk& walk_;
  Tile tile_{};
  int64_t steps_[max_rank]{};
  int64_t counts_[max_rank]{};
  int64_t numbers_[max_rank]{};
};

}  // namespace

Walk::Walk(View out, std::span<const View> inputs) {
  for (int back = 1; back <= out.rank; ++back) {
    Axis& axis = axes[rank];
    axis = {out.sizes[out.rank - back], {out.strides[out.rank - back] * item_size(out.dtype)}};
    if (axis.size == 1) continue;
    if (axis.size == 0) {
      axes[0] = {};
      rank = 1;
      break;
    }
    for (size_t k = 0; k < inputs.size(); ++k) {
      const View& in = inputs[k];
      const int d = in.rank - back;
      if (d >= 0 && in.sizes[d] != 1) axis.strides[k + 1] = in.strides[d] * item_size(in.dtype);
    }
    if (rank > 0 && continues(axes[rank - 1], axis)) {
      axes[rank - 1].size *= axis.size;
    } else {
      ++rank;
    }
  }
  if (rank == 0) axes[rank++] = {1, {}};
  if (rank == 1) axes[rank++] = {1, {}};
}

void Walk::face(int operand) {
  const auto distance = [&](int d) { return static_cast<uint64_t>(std::abs(axes[d].strides[operand])) - 1; };
  for (int d = 2; d < rank; ++d) {
    // A stride of 0 wraps to the greatest distance.
    if (distance(d) < distance(0) && distance(d) < distance(1)) std::swap(axes[d], axes[1]);
  }
}

void Walk::run_tiles(TileShape shape, void (*body)(const void* context, const Tile& tile), const void* context) const {
  int64_t count = pieces(rows().size, shape.rows) * pieces(columns().size, shape.columns);
  for (int d = 2; d < rank; ++d) count *= axes[d].size;
  const auto run = [&](int64_t begin, int64_t end) {
    TileCursor cursor(*this, shape, begin);
    for (int64_t i = begin; i < end; ++i, cursor.advance()) body(context, cursor.tile());
  };
  const int64_t tile_size = std::min(rows().size, shape.rows) * std::min(columns().size, shape.columns);
  if (count * tile_size <= 2 * serial_map_limit) return run(0, count);

  // An element may cost 0.02 ns or 20, so the first tiles are timed. The tiles are the same whoever runs them.
  const int64_t grain = pieces(serial_map_limit, tile_size);
  const auto start = std::chrono::steady_clock::now();
  run(0, grain);
  const std::chrono::duration<double, std::nano> first = std::chrono::steady_clock::now() - start;
  const double rest = first.count() * (count - grain) / grain;
  if (rest < parallel_nanoseconds) return run(grain, count);
  for_ranges(count - grain, grain, rest, [&](int64_t begin, int64_t end) { run(grain + begin, grain + end); });
}

}  // namespace topcell::kernels
