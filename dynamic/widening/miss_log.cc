#include "dynamic/widening/miss_log.h"

#include <fmt/format.h>

#include <array>
#include <ostream>

namespace topcell {
namespace {

std::string location_text(const Miss& miss) {
  std::string text = miss.node < 0 ? "" : fmt::format(" at op {}", miss.node);
  if (miss.node >= 0 && !miss.file.empty()) {
    text += fmt::format(" ({}:{})", miss.file.substr(miss.file.rfind('/') + 1), miss.line);
  }
  return text;
}

std::string change_text(const Miss& miss) {
  return fmt::format("{}{}was {}, is {}", miss.subject, miss.subject.empty() ? "" : " ", miss.was, miss.is);
}

std::string outcome_text(const Miss& miss) {
  if (miss.outcome == Outcome::none) return "refused, since the cell is sealed";
  if (miss.outcome == Outcome::interpreted) return "interpreted, since the cell is sealed";
  return fmt::format("{} in {:.0f} µs", name_of(miss.outcome), miss.build_seconds * 1e6);
}

std::string reason_text(const Miss& miss) {
  const std::string built = outcome_text(miss);
  switch (miss.cause) {
    case Miss::Cause::first_step:
      return built + (miss.subject.empty() ? ". The cell held nothing" : ". Nothing had been traced");
    case Miss::Cause::needs_function: return "the function was called, since " + miss.is;
    case Miss::Cause::new_request: return built + ". This path had no graph for these outputs, seeds and inputs";
    case Miss::Cause::over_budget:
      return miss.subject.empty() ? "interpreted. This path's graph is larger than the cell's budget"
                                  : "interpreted. This phase's graph is larger than the function's budget";
    case Miss::Cause::outside_tensor:
      return "interpreted, as this path will be. A gradient rule reads a tensor that is no input of its op";
    case Miss::Cause::backed_off:
      return fmt::format(
          "backed off after {} new paths in a row; a path that comes again will be saved. This one "
          "differs{}: {}",
          new_paths_before_backoff, location_text(miss), change_text(miss));
    case Miss::Cause::new_count:
      if (miss.is.empty()) return "interpreted. This step's loops cannot be folded, so each count will be a path";
      return fmt::format("{}. The loop{} ran {} times, now {}",
                         miss.outcome == Outcome::rebuilt ? built : "interpreted", location_text(miss), miss.was,
                         miss.is);
    case Miss::Cause::unrepaid:
      return "interpreted. The cell's builds have cost more than its reuses have saved, so it now builds only rarely";
    case Miss::Cause::new_path:
      return fmt::format("new path{}: {}{}", location_text(miss), change_text(miss),
                         miss.outcome == Outcome::recorded ? "" : "; " + built);
    default: break;
  }
  std::string change = change_text(miss);
  if (change[0] >= 'a' && change[0] <= 'z') change[0] += 'A' - 'a';
  return fmt::format("{}{}. {}{}{}", built, location_text(miss), change, miss.now.empty() ? "" : "; now ", miss.now);
}

}  // namespace

std::string miss_text(const Miss& miss) {
  return fmt::format("{}, step {}: {}.", miss.cell, miss.step, reason_text(miss));
}

int64_t& counter_of(CellStats& stats, Outcome outcome) {
  const std::array counters{&stats.steps, &stats.reused, &stats.interpreted, &stats.recorded, &stats.rebuilt};
  return *counters.at(static_cast<size_t>(outcome));
}

std::string_view name_of(Outcome outcome) {
  return std::array{"none", "reused", "interpreted", "recorded", "rebuilt"}.at(static_cast<size_t>(outcome));
}

std::ostream& operator<<(std::ostream& out, Outcome outcome) { return out << name_of(outcome); }

std::ostream& operator<<(std::ostream& out, const Miss& miss) { return out << miss_text(miss); }

std::ostream& operator<<(std::ostream& out, const Explanation& explanation) {
  for (size_t i = 0; i < explanation.misses.size(); ++i) {
    if (i == MissLog::first_kept && explanation.omitted != 0) out << fmt::format("({} more)\n", explanation.omitted);
    out << explanation.misses[i] << '\n';
  }
  return out;
}

std::ostream& operator<<(std::ostream& out, const CellStats& stats) {
  return out << fmt::format("{}: {} steps, {} recorded, {} rebuilt, {} reused, {} interpreted\n", stats.name,
                            stats.steps, stats.recorded, stats.rebuilt, stats.reused, stats.interpreted);
}

}  // namespace topcell
