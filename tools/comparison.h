#pragma once

#include "tools/trace_reader.h"

namespace topcell::tools {

/// Plays the whole trace under each caching policy. Gives a row for each, then the inputs that were declared.
std::string policy_comparison(TraceReader& trace);

}  // namespace topcell::tools
