#include "kernels/science/scans.h"

#include <algorithm>
#include <cmath>

#include "kernels/families/lines.h"

namespace topcell::kernels {
namespace {

/// Calls `step(state, i, at)` for element i of each line in turn, where `at` is its position in memory.
template <class State, class Step>
void scan_each_line(const Lines& lines, double nanoseconds_each, State start, const Step& step) {
  for_line_blocks(lines, nanoseconds_each, [&](LineBlock block) {
    State states[widest_line_block];
    for (int64_t outer = block.outer_begin; outer < block.outer_end; ++outer) {
      std::fill_n(states, block.width, start);
      for (int64_t i = 0; i < lines.length; ++i) {
        const int64_t first = (outer * lines.length + i) * lines.inner + block.inner_begin;
        for (int64_t j = 0; j < block.width; ++j) step(states[j], i, first + j);
      }
    }
  });
}

}  // namespace

void running_arg_extreme(bool largest, int64_t* out, const void* in, Lines lines) {
  with_type(lines.dtype, [&]<class T>() {
    const T* x = static_cast<const T*>(in);
    scan_each_line(lines, 2, int64_t{0}, [&](int64_t& position, int64_t i, int64_t at) {
      const T best = x[at - (i - position) * lines.inner];
      if (std::isnan(x[at]) || (largest ? x[at] >= best : x[at] <= best)) position = i;
      out[at] = position;
    });
  });
}

void log_cumsum_exp(void* out, const void* in, Lines lines) {
  with_float_type(lines.dtype, [&]<class T>() {
    scan_each_line(lines, 30, -HUGE_VAL, [&](double& total, int64_t /*i*/, int64_t at) {
      const double x = static_cast<const T*>(in)[at];
      // Two equal infinities have no difference.
      const double gap = x == total ? 0 : std::abs(x - total);
      total = std::max(x, total) + std::log1p(std::exp(-gap));
      static_cast<T*>(out)[at] = static_cast<T>(total);
    });
  });
}

void search_sorted(bool right, int64_t* out, const void* sorted, Lines sequences, const void* values, int64_t count) {
  const int64_t total = sequences.outer * count;
  with_type(sequences.dtype, [&]<class T>() {
    for_ranges(total, 2048, 30.0 * total, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        const T* first = static_cast<const T*>(sorted) + at / count * sequences.length;
        const T value = static_cast<const T*>(values)[at];
        // The comparisons are negated so that a NaN goes to the end.
        const auto comes_before = [&](T x) { return right ? !(x > value) : !(x >= value); };
        out[at] = std::partition_point(first, first + sequences.length, comes_before) - first;
      }
    });
  });
}

}  // namespace topcell::kernels
