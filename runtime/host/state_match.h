#pragma once

#include <topcell/state.h>

namespace topcell {

struct StateMatch {
  /// Each target that has a source, with that source's position.
  std::vector<std::pair<Tensor, size_t>> copies;
  SkippedNames skipped;
};

/// The checks of `copy_state`, which read only the sources' names and shapes.
StateMatch match_state(const NamedTensors& targets, const NamedTensors& sources, bool strict);

}  // namespace topcell
