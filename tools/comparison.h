#pragma once

#include "tools/trace_reader.h"

namespace topcell::tools {

/// Plays the whole trace under each caching policy. Prints a row for each, then the inputs that were declared.
void compare_policies(TraceReader& trace);

}  // namespace topcell::tools
