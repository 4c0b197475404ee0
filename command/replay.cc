#include "command/answer.h"
#include "command/commands.h"
#include "command/comparison.h"
#include "command/failures.h"
#include "command/graph_dump.h"
#include "command/output.h"
#include "command/player.h"
#include "command/table.h"
#include "command/trace_reader.h"

namespace topcell::command {

void replay(const ReplayOptions& options) {
  TraceReader trace(options.trace);
  if (options.compare) return compare_policies(trace);
  using enum Player::Way;
  Player player(options.jit ? jit : options.vmap ? vmap : options.forward ? forward : plain);
  Failures failures;
  if (!options.results) print(table_header());
  while (const std::optional<TraceLine> step = trace.next()) {
    const StepResult result = player.play(*step);
    failures.add(result);
    print(options.results ? answer_line(result) : table_row(trace.line(), *step, result));
  }
  if (!options.dump_graphs.empty()) dump_graphs(player.cells(), options.dump_graphs);
  if (options.results) return;
  for (const Cell& cell : player.cells()) print(cell_summary(cell));
  failures.require_none(trace.name());
}

}  // namespace topcell::command
