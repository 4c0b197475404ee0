#include <fmt/core.h>
#include <topcell/topcell.h>

#include "command/commands.h"
#include "command/output.h"

namespace topcell::command {

void info() {
  print(fmt::format("version: {}\ninstruction set: {}\nthreads: {}\n", version(), name_of(isa()), thread_count()));
}

}  // namespace topcell::command
