#pragma once

#include <topcell/profiler.h>

#include "command/report/path_outline.h"
#include "command/trace_reader.h"

namespace topcell::command {

struct PlayedStep {
  int64_t line;
  Outcome outcome;
  bool failed;
  double seconds;
  /// Those of its misses, and its error.
  std::vector<std::string> reasons;
};

/// A declaration, and what the cell's steps did when they were played again under it.
struct Advice {
  std::vector<Spec> specs;  // empty if the steps share none
  std::map<Outcome, int64_t> outcomes;
};

struct CellFindings {
  std::string name;
  std::vector<PlayedStep> steps;
  PathOutline paths;
  /// Only if a size or a rank caused a miss.
  std::optional<Advice> advice;
};

struct Findings {
  std::vector<CellFindings> cells;
  std::vector<ProfileRow> profile;
};

/// Plays the whole trace.
Findings examine(TraceReader& trace);

}  // namespace topcell::command
