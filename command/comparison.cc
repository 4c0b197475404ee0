#include "command/comparison.h"

#include <fmt/core.h>

#include <array>
#include <sstream>

#include "command/failures.h"
#include "command/output.h"
#include "command/player.h"
#include "command/shared_inputs.h"

namespace topcell::command {
namespace {

struct Policy {
  std::string_view name;
  CellOptions options;
  bool declares = false;
};

constexpr std::array<Policy, 4> policies = {
    {{"off", {.cache = false}}, {"static", {.unknown_shapes = false}}, {"widening", {}}, {"declared", {}, true}}};

using InputsByCell = std::map<std::string, SharedInputs>;

/// A step that throws has no say, since its inputs may be what is wrong with it.
InputsByCell infer_inputs(const std::vector<TraceLine>& steps, Failures& failures) {
  InputsByCell inferred;
  Player player;
  for (const TraceLine& step : steps) {
    const StepResult result = player.play(step);
    failures.add(result);
    if (!result.error) inferred[step.cell].add(step);
  }
  return inferred;
}

struct Totals {
  double seconds = 0;
  int64_t errors = 0;
  CellStats cells;
};

Totals play_under(const Policy& policy, const std::vector<TraceLine>& steps, const InputsByCell& inferred) {
  Player player;
  for (const auto& [name, inputs] : inferred) {
    Cell cell(printable(name), policy.options);
    if (policy.declares) cell.set_inputs(inputs.specs());
    player.use_cell(name, std::move(cell));
  }
  Totals totals;
  for (const TraceLine& step : steps) {
    const StepResult result = player.play(step);
    totals.seconds += result.seconds;
    totals.errors += result.error.has_value();
  }
  for (const Cell& cell : player.cells()) {
    const CellStats stats = cell.stats();
    for (const auto count : {&CellStats::recorded, &CellStats::rebuilt, &CellStats::reused, &CellStats::interpreted,
                             &CellStats::top_cells, &CellStats::bytes}) {
      totals.cells.*count += stats.*count;
    }
    totals.cells.build_seconds += stats.build_seconds;
  }
  return totals;
}

std::string policy_row(const auto&... columns) {
  return fmt::format("{:<8}  {:>12}  {:>6}  {:>12}  {:>8}  {:>7}  {:>7}  {:>11}  {:>6}  {:>9}  {:>9}\n", columns...);
}

std::string microseconds(double seconds) { return fmt::format("{:.1f}", seconds * 1e6); }

std::string declarations_text(const InputsByCell& inferred) {
  std::ostringstream out;
  for (const auto& [name, inputs] : inferred) {
    out << printable(name) << " declares";
    for (const Spec& spec : inputs.specs()) out << ' ' << spec;
    out << (inputs.specs().empty() ? " nothing: it has no inputs, or their number or dtypes change\n" : "\n");
  }
  return out.str();
}

}  // namespace

void compare_policies(TraceReader& trace) {
  std::vector<TraceLine> steps;
  while (std::optional<TraceLine> step = trace.next()) steps.push_back(std::move(*step));
  Failures failures;
  const InputsByCell inferred = infer_inputs(steps, failures);
  if (inferred.empty()) throw Error("nothing to compare: the trace has no step that runs without an error");

  // The policies take turns and the fastest round counts, since other work on the machine can only slow one down.
  std::array<Totals, policies.size()> best;
  for (int round = 0; round < 3; ++round) {
    for (size_t i = 0; i < policies.size(); ++i) {
      Totals totals = play_under(policies[i], steps, inferred);
      if (round == 0 || totals.seconds < best[i].seconds) best[i] = std::move(totals);
    }
  }

  std::string table = policy_row("policy", "time (µs)", "speed", "builds (µs)", "recorded", "rebuilt", "reused",
                                 "interpreted", "errors", "top cells", "bytes");
  for (size_t i = 0; i < policies.size(); ++i) {
    const auto& [seconds, errors, cells] = best[i];
    table += policy_row(policies[i].name, microseconds(seconds), fmt::format("{:.2f}x", best[0].seconds / seconds),
                        microseconds(cells.build_seconds), cells.recorded, cells.rebuilt, cells.reused,
                        cells.interpreted, errors, cells.top_cells, cells.bytes);
  }
  print(table + '\n' + declarations_text(inferred));
  failures.require_none(trace.name());
}

}  // namespace topcell::command
