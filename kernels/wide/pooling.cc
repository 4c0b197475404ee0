#include "kernels/families/pooling_table.h"

#include <algorithm>
#include <cmath>

#include "kernels/layout/matrix.h"
#include "kernels/machine/scratch.h"
#include "kernels/wide/packet.h"

namespace topcell::kernels {
namespace {

// Every `stride`-th element of that many packets.
template <int stride, class T>
Packet<T> load_strided(const T* from) {
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    return __builtin_shufflevector(load(from), load(from + (stride - 1) * lanes<T>), (stride * i)...);
  }(std::make_integer_sequence<int, lanes<T>>{});
}

// The taps of one window along an axis, from position `least` to the input's end. A window may be far larger than the
// input, and its time must not grow with the padding.
struct Taps {
  Taps(const WindowAxis& axis, int64_t output, int64_t least)
      : first(output * axis.stride - axis.padding),
        end(std::min(first + (axis.kernel - 1) * axis.dilation + 1, axis.input)) {
    if (first < least) first += round_up(least - first, axis.dilation);
  }

  int64_t first;
  int64_t end;
};

// Calls `tap(row, column)` in order for the window of output (y, x). It leaves out the padding, but for the `reach`
// columns before the input.
template <class Tap>
void for_taps(const WindowAxis& h, const WindowAxis& w, int64_t y, int64_t x, int64_t reach, Tap tap) {
  const Taps rows(h, y, 0), columns(w, x, -reach);
  for (int64_t row = rows.first; row < rows.end; row += h.dilation) {
    for (int64_t column = columns.first; column < columns.end; column += w.dilation) tap(row, column);
  }
}

template <class T>
[[gnu::flatten]] void pool_one_by_one(WindowAxis h, WindowAxis w, T* out, int32_t* positions, const T* in) {
  for (int64_t y = 0; y < h.output; ++y) {
    for (int64_t x = 0; x < w.output; ++x) {
      T best = -infinity<T>;
      int64_t position = -1;
      for_taps(h, w, y, x, 0, [&](int64_t row, int64_t column) {
        const int64_t at = row * w.input + column;
        if (std::isnan(in[at]) || position < 0) [[unlikely]] {
          best = in[at];
          position = at;
        }
        // Arithmetic, since a branch here would be mispredicted.
        position += (at - position) * (in[at] > best);
        best = std::max(best, in[at]);
      });
      *out++ = best;
      *positions++ = static_cast<int32_t>(position);
    }
  }
}

// Whether the windows are pairs that lie side by side, and all inside the input.
bool halves(const WindowAxis& axis) {
  return axis.kernel == 2 && axis.stride == 2 && axis.padding == 0 && axis.dilation == 1 &&
         2 * axis.output <= axis.input;
}

// A packet holds neighbouring outputs of a row. It loads past the row's ends, and masks those lanes by their columns.
template <class T, int stride, bool halving = false>
[[gnu::flatten]] void pool_by_packets(WindowAxis h, WindowAxis w, T* out, int32_t* positions, const T* in) {
  using Mask = MaskOf<Packet<T>>;
  using Lane = LaneOf<Mask>;
  for (int64_t y = 0; y < h.output; ++y, out += w.output, positions += w.output) {
    for_packets<T>(w.output, [&](auto outputs) {
      Packet<T> best = broadcast(-infinity<T>);
      Mask position = Mask{} - 1;
      if constexpr (halving) {
        const int64_t corner = 2 * (y * w.input + outputs.at);
        best = load_strided<2>(in + corner);
        position = Mask{};
        unrolled<3>([&](int tap) {
          const int64_t offset = (tap + 1) / 2 * w.input + (tap + 1) % 2;
          const Mask here = Mask{} + static_cast<Lane>(offset);
          const Packet<T> value = load_strided<2>(in + corner + offset);
          position = value > best ? here : position;
          position = is_nan(value) ? here : position;
          best = maximum(value, best);
        });
        position += lane_numbers<Packet<T>>() * 2 + static_cast<Lane>(corner);
      } else {
        for_taps(h, w, y, outputs.at, stride * lanes<T>, [&](int64_t row, int64_t column) {
          const Packet<T> value = load_strided<stride>(in + row * w.input + column);
          const Mask columns = lane_numbers<Packet<T>>() * stride + static_cast<Lane>(column);
          const Mask inside = (columns >= 0) & (columns < static_cast<Lane>(w.input));
          const Mask is_nan = ~(value <= infinity<T>);
          const Mask wins = inside & ((value > best) | is_nan | (position < 0));
          best = wins ? value : best;
          position = wins ? columns + static_cast<Lane>(row * w.input) : position;
        });
      }
      outputs.store(out, best);
      if constexpr (sizeof(T) == sizeof(int32_t)) {
        store_first(positions + outputs.at, position, outputs.count);
      } else {
        for (int64_t i = 0; i < outputs.count; ++i) positions[outputs.at + i] = static_cast<int32_t>(position[i]);
      }
    });
  }
}

template <class T>
void pool_plane(const Pooling& shape, int64_t plane, T* out, int32_t* positions, const T* in) {
  const WindowAxis &h = shape.height, &w = shape.width;
  const int64_t inputs = h.input * w.input, outputs = h.output * w.output;
  out += plane * outputs;
  positions += plane * outputs;
  in += plane * inputs;
  if (w.stride > 2 || w.output == 1) return pool_one_by_one(h, w, out, positions, in);
  const auto pool = halves(h) && halves(w) ? pool_by_packets<T, 2, true>
                    : w.stride == 1        ? pool_by_packets<T, 1>
                                           : pool_by_packets<T, 2>;
  // The packets of the first and last planes would load from beyond the array, so they read a copy that has margins.
  const int64_t overhang = round_up(w.output, lanes<T>) * w.stride + (w.kernel - 1) * w.dilation;
  if (w.padding <= plane * inputs && overhang <= (shape.planes - plane - 1) * inputs)
    return pool(h, w, out, positions, in);
  const Scratch copy((w.padding + inputs + overhang) * sizeof(T));
  std::copy_n(in, inputs, copy.as<T>() + w.padding);
  pool(h, w, out, positions, copy.as<T>() + w.padding);
}

void max_pool_plane(const Pooling& shape, int64_t plane, void* out, int32_t* positions, const void* in) {
  with_float_type(shape.dtype, [&]<class T>() {
    pool_plane(shape, plane, static_cast<T*>(out), positions, static_cast<const T*>(in));
  });
}

}  // namespace

TOPCELL_DEFINE_WIDE(PoolingTable, pooling){max_pool_plane};

}  // namespace topcell::kernels
