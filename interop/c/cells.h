#pragma once

#include <topcell/c.h>
#include <topcell/cell.h>

struct topcell_cell : topcell::Cell {
  using Cell::Cell;
};

// A jitted function reports as a cell does.
namespace topcell::detail::c {

void give_stats(const CellStats& stats, topcell_stats* result);
/// As a JSON array.
void give_misses(const Explanation& explanation, char** result);

}  // namespace topcell::detail::c
