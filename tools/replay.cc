#include "tools/answer.h"
#include "tools/commands.h"
#include "tools/comparison.h"
#include "tools/failures.h"
#include "tools/graph_dump.h"
#include "tools/output.h"
#include "tools/player.h"
#include "tools/table.h"
#include "tools/trace_reader.h"

namespace topcell::tools {

void replay(const ReplayOptions& options) {
  TraceReader trace(options.trace);
  if (options.compare) return compare_policies(trace);
  Player player(options.jit);
  Failures failures;
  if (!options.results) print(table_header());
  while (const std::optional<Step> step = trace.next()) {
    const StepResult result = player.play(*step);
    failures.add(result);
    print(options.results ? answer_line(result) : table_row(trace.line(), *step, result));
  }
  if (!options.dump_graphs.empty()) dump_graphs(player.cells(), options.dump_graphs);
  if (options.results) return;
  for (const Cell& cell : player.cells()) print(cell_summary(cell));
  failures.require_none(trace.name());
}

}  // namespace topcell::tools
