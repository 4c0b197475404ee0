#include "kernels/wide/pooling.h"

#include "kernels/wide/tile.h"

namespace topcell::kernels {
namespace {

// Lane i is `array[first + i * stride]` if i < count and that lies inside the array, and unspecified otherwise.
template <class T>
[[gnu::noinline]] Packet<T> load_one_by_one(const T* array, int64_t size, int64_t first, int64_t stride,
                                            int64_t count) {
  T elements[lanes<T>] = {};
  for (int64_t i = 0; i < count; ++i) elements[i] = array[std::clamp<int64_t>(first + i * stride, 0, size - 1)];
  return load(elements);
}

// A packet holds neighbouring outputs of a row. It loads past the row's ends, and masks those lanes by their columns.
// Only a `fixed_stride` that is not 0 loads whole packets.
template <class T, int fixed_stride>
[[gnu::flatten]] void max_pool_plane(const Pooling& shape, int64_t plane, T* out, int32_t* places, const T* in) {
  using Mask = MaskOf<Packet<T>>;
  using Lane = LaneOf<Mask>;
  const WindowAxis h = shape.height, w = shape.width;
  const int64_t size = shape.planes * h.input * w.input;
  for (int64_t x = 0; x < w.output; x += lanes<T>) {
    const int64_t count = std::min<int64_t>(lanes<T>, w.output - x);
    const Mask lane = lane_numbers<Packet<T>>();
    const Mask distances = (lane < static_cast<Lane>(count) ? lane : 0) * static_cast<Lane>(w.stride);
    for (int64_t y = 0; y < h.output; ++y) {
      Packet<T> best = broadcast(-infinity<T>);
      Mask place = Mask{} - 1;
      for (int64_t i = 0, row = y * h.stride - h.padding; i < h.kernel; ++i, row += h.dilation) {
        if (row < 0 || row >= h.input || size == 0) continue;
        for (int64_t j = 0, column = x * w.stride - w.padding; j < w.kernel; ++j, column += w.dilation) {
          const int64_t first = (plane * h.input + row) * w.input + column;
          const bool is_safe = fixed_stride > 0 && first >= 0 && first + fixed_stride * lanes<T> <= size;
          const Packet<T> value = !is_safe            ? load_one_by_one(in, size, first, w.stride, count)
                                  : fixed_stride == 1 ? load(in + first)
                                                      : load_every_other(in + first);
          const Mask columns = distances + static_cast<Lane>(column);
          const Mask wins = (columns >= 0) & (columns < static_cast<Lane>(w.input)) &
                            ((value > best) | (value != value) | (place < 0));
          best = wins ? value : best;
          place = wins ? columns + static_cast<Lane>(row * w.input) : place;
        }
      }
      const int64_t at = (plane * h.output + y) * w.output + x;
      store_first(out + at, best, count);
      if constexpr (sizeof(T) == sizeof(int32_t)) {
        store_first(places + at, place, count);
      } else {
        for (int64_t i = 0; i < count; ++i) places[at + i] = static_cast<int32_t>(place[i]);
      }
    }
  }
}

void max_pool_any(const Pooling& shape, int64_t plane, void* out, int32_t* places, const void* in) {
  with_float_type(shape.dtype, [&]<class T>() {
    const int64_t stride = shape.width.stride;
    const auto pool = stride == 1 ? max_pool_plane<T, 1> : stride == 2 ? max_pool_plane<T, 2> : max_pool_plane<T, 0>;
    pool(shape, plane, static_cast<T*>(out), places, static_cast<const T*>(in));
  });
}

}  // namespace

TOPCELL_DEFINE_WIDE(PoolingTable, pooling){max_pool_any};

}  // namespace topcell::kernels
