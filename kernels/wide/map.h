#pragma once

#include "kernels/isa.h"
#include "kernels/map.h"

namespace topcell::kernels {

/// An elementwise function, and its loop for each dtype that it has one for.
struct MapRow {
  std::string_view name;
  MapLoop loops[static_cast<int>(float64) + 1];
};

/// The vectorised functions, in the same order in every build. Row 0 is empty, and stands for all the others.
struct MapTable {
  std::span<const MapRow> rows;
};

TOPCELL_DECLARE_WIDE(MapTable, map);

/// Whether a function object takes one operand or two.
template <class Function, class T>
inline constexpr int arity = std::is_invocable_v<Function, T> ? 1 : 2;

}  // namespace topcell::kernels
