#include "tools/report/findings.h"

#include "dynamic/miss_log.h"
#include "tools/player.h"
#include "tools/shared_inputs.h"

namespace topcell::tools {
namespace {

using NumberedSteps = std::vector<std::pair<int64_t, Step>>;  // with their lines

/// Without the cell and the step, which the page shows.
std::string reason_of(Miss miss, bool keeps_place) {
  if (!keeps_place) miss.file.clear();
  miss.cell.clear();
  const std::string text = miss_text(miss);
  return text.substr(text.find(": ") + 2);
}

Advice advise(const NumberedSteps& steps, const SharedInputs& inputs) {
  Advice advice{inputs.specs(), {}};
  if (advice.specs.empty()) return advice;
  const Step& first = steps.front().second;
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
  bool was_resized = false, was_refused = false, has_places = false;
  Player player;
  player.cell_of(steps.front().second).on_miss([&](const Miss& miss) {
    reasons.push_back(reason_of(miss, has_places));
    was_refused = miss.outcome == Outcome::none;
    was_resized |= miss.cause == Miss::Cause::new_sizes || miss.cause == Miss::Cause::new_rank;
  });
  for (const auto& [line, step] : steps) {
    const int64_t number = std::ssize(found.steps) + 1;
    has_places = step.recording.has_value();  // any others would be in this program
    const StepResult result =
        player.play(step, [&](const Record& record) { found.paths.add(record, number, has_places); });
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
  while (std::optional<Step> step = trace.next()) {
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

}  // namespace topcell::tools
