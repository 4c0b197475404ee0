#include "command/shared_inputs.h"

#include <algorithm>

namespace topcell::command {

void SharedInputs::add(const TraceLine& step) {
  std::vector<Abstract> seen;
  for (const ValueId id : step.inputs) {
    const Array& array = step.leaves[static_cast<size_t>(id)].value;
    seen.push_back({array.dtype, array.shape});
  }
  if (!std::exchange(has_step_, true)) held_ = seen;
  if (!std::ranges::equal(held_, seen, {}, &Abstract::dtype, &Abstract::dtype)) held_.clear();
  for (size_t i = 0; i < held_.size(); ++i) {
    Ints& shape = held_[i].shape;
    if (shape.size() != seen[i].shape.size()) shape = unknown_rank;
    if (shape == Ints(unknown_rank)) continue;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] != seen[i].shape[dim]) shape[dim] = unknown;
    }
  }
}

std::vector<Spec> SharedInputs::specs() const {
  std::vector<Spec> specs;
  specs.reserve(held_.size());
  for (const auto& [dtype, shape] : held_) specs.emplace_back(dtype, shape);
  return specs;
}

}  // namespace topcell::command
