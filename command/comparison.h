#pragma once

#include "command/trace_reader.h"

namespace topcell::command {

/// Plays the whole trace under each caching policy. Prints a row for each, then the inputs that were declared.
void compare_policies(TraceReader& trace);

}  // namespace topcell::command
