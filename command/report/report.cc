#include <filesystem>

#include "command/commands.h"
#include "command/output.h"
#include "command/report/page.h"
#include "runtime/io/output_file.h"

namespace topcell::command {

void report(const ReportOptions& options) {
  TraceReader trace(options.trace);
  const bool prints = options.output == "-";
  if (!prints) trace.refuse_to_overwrite(options.output, "the report");
  const std::string page = report_page(std::filesystem::path(trace.name()).filename(), examine(trace));
  if (prints) return print(page);
  OutputFile file(options.output);
  file.write(page);
  file.flush();
}

}  // namespace topcell::command
