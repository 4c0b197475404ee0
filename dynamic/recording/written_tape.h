#pragma once

#include "dynamic/tape_state.h"

namespace topcell::detail {

/// A tape of `cell`. While a trace is being written, it adds a line to it for each gradient.
std::unique_ptr<TapeState> open_tape(std::shared_ptr<CellState> cell, const Tensors& arguments);

}  // namespace topcell::detail
