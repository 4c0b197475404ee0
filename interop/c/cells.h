#pragma once

#include <topcell/cell.h>

struct topcell_cell : topcell::Cell {
  using Cell::Cell;
};
