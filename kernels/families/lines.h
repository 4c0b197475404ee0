#pragma once

#include "kernels/families/reduce.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {

/// Neighbouring lines: `width` of them from `inner_begin`, in each outer position from `outer_begin` to `outer_end`.
struct LineBlock {
  int64_t outer_begin;
  int64_t outer_end;
  int64_t inner_begin;
  int64_t width;
};

inline constexpr int64_t widest_line_block = 256;

/// Calls `body(block)` for blocks that cover the lines, on several threads if that pays.
template <class Body>
void for_line_blocks(const Lines& lines, double nanoseconds_each, const Body& body) {
  constexpr int64_t grain = 8192;
  const int64_t slice = lines.length * lines.inner;
  if (slice == 0) return;
  const double nanoseconds = nanoseconds_each * lines.outer * slice;
  if (lines.inner <= widest_line_block) {
    for_ranges(lines.outer, nanoseconds < parallel_nanoseconds ? lines.outer : grain / slice + 1, nanoseconds,
               [&](int64_t begin, int64_t end) { body(LineBlock{begin, end, 0, lines.inner}); });
  } else {
    const int64_t strips = (lines.inner - 1) / widest_line_block + 1;
    for_tasks(lines.outer * strips, nanoseconds, [&](int64_t task) {
      const int64_t outer = task / strips, begin = task % strips * widest_line_block, rest = lines.inner - begin;
      body(LineBlock{outer, outer + 1, begin, rest < widest_line_block ? rest : widest_line_block});
    });
  }
}

}  // namespace topcell::kernels
