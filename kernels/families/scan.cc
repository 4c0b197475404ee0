#include <cmath>

#include "kernels/families/lines.h"
#include "kernels/families/reduce_table.h"

namespace topcell::kernels {
namespace {

// As in PyTorch, a float32 total is kept in float64.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
void running_total(T* out, const T* in, int64_t length) {
  Total<T> total = 0;
  for (int64_t at = 0; at < length; ++at) out[at] = static_cast<T>(total += in[at]);
}

template <class T>
void running_totals(T* out, const T* in, int64_t length, int64_t stride, int64_t width) {
  Total<T> totals[widest_line_block];
  for (int64_t j = 0; j < width; ++j) totals[j] = 0;
  for (int64_t at = 0; at < length * stride; at += stride) {
    for (int64_t j = 0; j < width; ++j) out[at + j] = static_cast<T>(totals[j] += in[at + j]);
  }
}

template <bool largest, class T>
int64_t position_of_extreme(const T* line, int64_t length, int64_t stride) {
  T best = line[0];
  int64_t position = 0;
  for (int64_t i = 0; i < length; ++i) {
    const T x = line[i * stride];
    if (std::isnan(x)) return i;
    const bool better = largest ? x > best : x < best;
    position = better ? i : position;
    best = better ? x : best;
  }
  return position;
}

}  // namespace

void arg_extreme(bool largest, int64_t* out, const void* in, Lines lines) {
  with_type(lines.dtype, [&]<class T>() {
    const auto find = largest ? position_of_extreme<true, T> : position_of_extreme<false, T>;
    const bool by_packets = std::is_floating_point_v<T> && lines.inner >= 8 && lines.length <= INT32_MAX;
    const PositionsLoop find_all = sizeof(T) == 4 ? reduce_table().float_positions : reduce_table().double_positions;
    for_line_blocks(lines, by_packets ? 0.1 : 0.7, [&](LineBlock block) {
      for (int64_t outer = block.outer_begin; outer < block.outer_end; ++outer) {
        const T* slice = static_cast<const T*>(in) + outer * lines.length * lines.inner;
        if (by_packets) {
          find_all(largest, out + outer * lines.inner + block.inner_begin, slice + block.inner_begin, block.width,
                   lines.length, lines.inner);
          continue;
        }
        for (int64_t j = block.inner_begin; j < block.inner_begin + block.width; ++j) {
          out[outer * lines.inner + j] = find(slice + j, lines.length, lines.inner);
        }
      }
    });
  });
}

void cumsum(void* out, const void* in, Lines lines) {
  with_type(lines.dtype, [&]<class T>() {
    for_line_blocks(lines, 0.7, [&](LineBlock block) {
      const int64_t slice = lines.length * lines.inner, start = block.outer_begin * slice + block.inner_begin;
      T* to = static_cast<T*>(out) + start;
      const T* from = static_cast<const T*>(in) + start;
      for (int64_t at = 0, end = (block.outer_end - block.outer_begin) * slice; at < end; at += slice) {
        if (lines.inner == 1) {
          running_total(to + at, from + at, slice);
        } else {
          running_totals(to + at, from + at, lines.length, lines.inner, block.width);
        }
      }
    });
  });
}

}  // namespace topcell::kernels
