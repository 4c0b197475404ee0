#include "command/output.h"

#include <fmt/format.h>

namespace topcell::command {

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

void print(std::string_view text) {
  fmt::print("{}", text);
  if (std::fflush(stdout) != 0) throw fmt::system_error(errno, "cannot write to standard output");
}

}  // namespace topcell::command
