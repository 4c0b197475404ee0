#pragma once

#include <string>
#include <string_view>

namespace topcell::command {

/// `text` with its control characters escaped, so that it cannot steer a terminal or break a line.
std::string printable(std::string_view text);

/// Writes to standard output and flushes. Throws if that fails, as on a full disk.
void print(std::string_view text);

}  // namespace topcell::command
