#pragma once

#include "tools/player.h"

namespace topcell::tools {

/// A step's result as one JSON line.
std::string answer_line(const StepResult& result);

}  // namespace topcell::tools
