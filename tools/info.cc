#include <fmt/core.h>
#include <topcell/topcell.h>

#include "tools/commands.h"
#include "tools/output.h"

namespace topcell::tools {

void info() {
  print(fmt::format("version: {}\ninstruction set: {}\nthreads: {}\n", version(), name_of(isa()), thread_count()));
}

}  // namespace topcell::tools
