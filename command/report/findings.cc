#include "command/report/findings.h"

#include "command/player.h"
#include "command/shared_inputs.h"
#include "dynamic/widening/miss_log.h"

namespace topcell::command {
namespace {

using NumberedSteps = std::vector<std::pair<int64_t, TraceLine>>;  // with their lines

/// Without the cell and the step, which the page shows.
std::string reason_of(Miss miss, bool keeps_location) {
  if (!keeps_location) miss.file.clear();
  miss.cell.clear();
  const std::string text = miss_text(miss);
  return text.substr(text.find(": ") + 2);
}

Advice advise(const NumberedSteps& steps, const SharedInputs& inputs) {
  Advice advice{inputs.specs(), {}};
  if (advice.specs.empty()) return advice;
  const TraceLine& first = steps.front().second;
  Cell cell(first.cell, first.recording ? first.recording->options : CellOptions());
  cell.set_inputs(advice.specs);
  Player player;
  player.use_cell(first.cell, std::move(cell));
  for (const auto& [line, step] : steps) ++advice.outcomes[player.play(step).outcome];
  return advice;
}

/// Gives whether a size or a rank caused a miss.
bool play_cell(const NumberedSteps& steps, CellFindings& found, SharedInputs& inputs) {
  std::vector<std::string> reasons;
  bool was_resized = false, was_refused = false, has_locations = false;
  Player player;
  player.cell_of(steps.front().second).on_miss([&](const Miss& miss) {
    reasons.push_back(reason_of(miss, has_locations));
    was_refused = miss.outcome == Outcome::none;
    was_resized |= miss.cause == Miss::Cause::new_sizes || miss.cause == Miss::Cause::new_rank;
  });
  for (const auto& [line, step] : steps) {
    const int64_t number = std::ssize(found.steps) + 1;
    has_locations = step.recording.has_value();  // any others would be in this program
    const StepResult result =
        player.play(step, [&](const Journal& journal) { found.paths.add(journal, number, has_locations); });
    if (std::exchange(was_refused, false) || !result.error) {
      inputs.add(step);
    } else {
      reasons.push_back(*result.error);
    }
    found.steps.push_back({line, result.outcome, result.error.has_value(), result.seconds, std::exchange(reasons, {})});
  }
  return was_resized;
}

}  // namespace

Findings examine(TraceReader& trace) {
  std::map<std::string, size_t> positions;
  std::vector<NumberedSteps> by_cell;
  while (std::optional<TraceLine> step = trace.next()) {
    const auto [position, is_new] = positions.try_emplace(step->cell, by_cell.size());
    if (is_new) by_cell.emplace_back();
    by_cell[position->second].emplace_back(trace.line(), std::move(*step));
  }
  if (by_cell.empty()) throw Error(trace.name() + ": has no steps");

  Findings findings{std::vector<CellFindings>(by_cell.size()), {}};
  std::map<size_t, SharedInputs> resized;
  Profiler profiler({.max_events = 0});
  for (size_t i = 0; i < by_cell.size(); ++i) {
    findings.cells[i].name = by_cell[i].front().second.cell;
    if (SharedInputs inputs; play_cell(by_cell[i], findings.cells[i], inputs)) resized[i] = std::move(inputs);
  }
  profiler.stop();
  findings.profile = profiler.rows();
  for (const auto& [i, inputs] : resized) findings.cells[i].advice = advise(by_cell[i], inputs);
  return findings;
}

}  // namespace topcell::command
