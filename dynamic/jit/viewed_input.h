#pragma once

#include <optional>

#include "runtime/graph/graph.h"
#include "runtime/ops/primitives.h"

namespace topcell {

/// The position of the input whose storage that result of a node may share, so that a write to the one changes the
/// other.
inline std::optional<size_t> viewed_input(const TypedNode& node, int32_t result) {
  const detail::Definition& definition = *node.definition;
  if (!definition.produce || &definition == &op::clone_definition() || node.inputs.empty()) return std::nullopt;
  // A hook and a custom gradient hand on their last inputs.
  const bool has_closure = definition.varies && definition.gradient;
  return has_closure ? node.inputs.size() - node.result_count + result : 0;
}

}  // namespace topcell
