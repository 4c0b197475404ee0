#pragma once

#include "kernels/layout/map.h"
#include "kernels/machine/isa.h"

namespace topcell::kernels {

/// An elementwise function, and its loop for each dtype that it has one for.
struct MapRow {
  std::string_view name;
  MapLoop loops[detail::dtype_count];
};

/// How many rows there are, and the bytes from each to the next.
struct Rows {
  int64_t count;
  int64_t out_stride;
  const int64_t* input_strides;
};

/// A `MapLoop` for several rows, which saves a call for each.
using RowsLoop = void (*)(void* out, const void* const* inputs, unsigned repeated, int64_t count, const Rows& rows);

/// The vectorised functions, in the same order in every build. Row 0 is empty, and stands for all the others.
struct MapTable {
  std::span<const MapRow> rows;
  /// Null but for the arithmetic that is often broadcast.
  RowsLoop (*rows_loop)(MapLoop loop);
};

TOPCELL_DECLARE_WIDE(MapTable, map);

/// Whether a function object takes one operand or two.
template <class Function, class T>
inline constexpr int arity = std::is_invocable_v<Function, T> ? 1 : 2;

}  // namespace topcell::kernels
