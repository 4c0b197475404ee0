#pragma once

#include <string>

namespace topcell {

/// The library's only output. Call it with no lock held: the host's sink may call back.
void log_line(const std::string& line);

}  // namespace topcell
