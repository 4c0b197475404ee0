#pragma once

#include <topcell/cell.h>

namespace topcell::command {

/// Writes each cell's forward and gradient graphs into a folder, which is made if need be.
void dump_graphs(const std::vector<Cell>& cells, const std::string& folder);

}  // namespace topcell::command
