#include "kernels/lines.h"
#include "kernels/reduce.h"

namespace topcell::kernels {
namespace {

// Calls `body(start, line)` for each line: its first element, and its number.
template <class Body>
void for_each_line(const Lines& lines, const Body& body) {
  for_line_blocks(lines, 0.7, [&](LineBlock block) {
    for (int64_t outer = block.outer_begin; outer < block.outer_end; ++outer) {
      for (int64_t inner = block.inner_begin; inner < block.inner_begin + block.width; ++inner) {
        body(outer * lines.length * lines.inner + inner, outer * lines.inner + inner);
      }
    }
  });
}

template <bool largest, class T>
int64_t place_of_extreme(const T* line, int64_t length, int64_t stride) {
  T best = line[0];
  int64_t place = 0;
  for (int64_t i = 0; i < length; ++i) {
    const T x = line[i * stride];
    if (x != x) return i;
    const bool better = largest ? x > best : x < best;
    place = better ? i : place;
    best = better ? x : best;
  }
  return place;
}

}  // namespace

void arg_extreme(bool largest, int64_t* out, const void* in, Lines lines) {
  with_type(lines.dtype, [&]<class T>() {
    const auto find = largest ? place_of_extreme<true, T> : place_of_extreme<false, T>;
    for_each_line(lines, [&](int64_t start, int64_t line) {
      out[line] = find(static_cast<const T*>(in) + start, lines.length, lines.inner);
    });
  });
}

void cumsum(void* out, const void* in, Lines lines) {
  with_type(lines.dtype, [&]<class T>() {
    for_each_line(lines, [&](int64_t start, int64_t) {
      // As in PyTorch, a float32 total is kept in float64.
      std::conditional_t<std::is_floating_point_v<T>, double, uint64_t> total = 0;
      for (int64_t i = 0, at = start; i < lines.length; ++i, at += lines.inner) {
        total += static_cast<const T*>(in)[at];
        static_cast<T*>(out)[at] = static_cast<T>(total);
      }
    });
  });
}

}  // namespace topcell::kernels
