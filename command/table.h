#pragma once

// A replay for people to read: a row for each step, then what each cell did.

#include "command/player.h"

namespace topcell::command {

std::string table_header();
std::string table_row(int64_t line, const TraceLine& step, const StepResult& result);
/// The cell's stats and its explanation.
std::string cell_summary(const Cell& cell);

}  // namespace topcell::command
