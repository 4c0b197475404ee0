#pragma once

#include "runtime/graph/graph.h"

namespace topcell::passes {

/// When each parameter and result can be freed, and which storage a node may write over.
struct MemoryPlan {
  static constexpr int32_t at_start = -1;
  static constexpr int32_t never = INT32_MAX;
  static constexpr ValueId no_donor = -1;

  explicit MemoryPlan(const Graph& graph);

  std::vector<int32_t> freed_after;  // for each value: the last node that reads it, or else the one that makes it
  std::vector<ValueId> donors;       // for each node: an input that dies with it, and may become its result
};

}  // namespace topcell::passes
