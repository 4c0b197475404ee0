#include <fmt/core.h>
#include <topcell/topcell.h>

#include "command/commands.h"
#include "command/output.h"
#include "interop/c/signatures.h"

namespace topcell::command {
namespace {

void list_ops() {
  for (const OpEntry& entry : op_table().ops) print(fmt::format("{}({})\n", entry.name, entry.parameters));
}

void list_signatures() {
  const char* before = "[\n";
  for (const OpEntry& entry : op_table().ops) print(std::exchange(before, ",\n") + signature_json(entry));
  print("\n]\n");
}

}  // namespace

void info(const InfoOptions& options) {
  if (options.ops) return options.json ? list_signatures() : list_ops();
  print(fmt::format("version: {}\ninstruction set: {}\nthreads: {}\n", version(), name_of(isa()), thread_count()));
}

}  // namespace topcell::command
