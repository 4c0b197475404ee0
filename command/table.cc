#include "command/table.h"

#include <fmt/core.h>

#include <sstream>

#include "command/output.h"

namespace topcell::command {
namespace {

// The cell comes last, since a name may be of any length.
std::string row(std::string_view line, std::string_view outcome, std::string_view time, std::string_view cell) {
  return fmt::format("{:>6}  {:<11}  {:>10}  {}\n", line, outcome, time, printable(cell));
}

}  // namespace

std::string table_header() { return row("line", "outcome", "time (µs)", "cell"); }

std::string table_row(int64_t line, const TraceLine& step, const StepResult& result) {
  if (result.error) return row(std::to_string(line), "error", "", step.cell + ": " + *result.error);
  return row(std::to_string(line), name_of(result.outcome), fmt::format("{:.1f}", result.seconds * 1e6), step.cell);
}

std::string cell_summary(const Cell& cell) {
  std::ostringstream out;
  out << '\n' << cell.stats() << cell.explain();
  return out.str();
}

}  // namespace topcell::command
