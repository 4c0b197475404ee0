#include "kernels/families/sort.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

// A key above a position. No two are equal, so any sort of them is stable.
__extension__ using Entry = unsigned __int128;

// An unsigned number that is ordered as `x` is.
template <class T>
uint64_t key_of(T x) {
  constexpr uint64_t sign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<uint64_t>(x + 0.0);  // -0 becomes +0
    return std::isnan(x) ? UINT64_MAX : bits & sign ? ~bits : bits | sign;
  } else {
    return static_cast<uint64_t>(x) ^ sign;
  }
}

void sort_first(Entry* entries, int64_t length, int64_t count) {
  // A small heap turns nearly every entry away with one predictable comparison.
  if (count <= length / 32) return std::partial_sort(entries, entries + count, entries + length);
  std::nth_element(entries, entries + count, entries + length);
  std::sort(entries, entries + count);
}

}  // namespace

void arg_sort(bool descending, int64_t* out, const void* in, Lines lines, int64_t count) {
  const int64_t line_count = lines.outer * lines.inner;
  const uint64_t flip = descending ? UINT64_MAX : 0;
  const auto sort_lines = [&](int64_t begin, int64_t end) {
    const Scratch scratch(lines.length * int64_t{sizeof(Entry)});
    auto* entries = scratch.as<Entry>();
    for (int64_t line = begin; line < end; ++line) {
      const int64_t outer = line / lines.inner, inner = line % lines.inner;
      with_type(lines.dtype, [&]<class T>() {
        const T* from = static_cast<const T*>(in) + outer * lines.length * lines.inner + inner;
        for (int64_t i = 0; i < lines.length; ++i) entries[i] = Entry{key_of(from[i * lines.inner]) ^ flip} << 64 | i;
      });
      sort_first(entries, lines.length, count);
      int64_t* to = out + outer * count * lines.inner + inner;
      for (int64_t i = 0; i < count; ++i) to[i * lines.inner] = static_cast<int64_t>(entries[i]);
    }
  };
  for_ranges(line_count, 2048 / (lines.length + 1) + 1, line_count * (2.0 * lines.length + 30.0 * count), sort_lines);
}

}  // namespace topcell::kernels
