#pragma once

#include <optional>

#include "grad/runner/plan.h"

namespace topcell {

/// The calls of a plan, before it is known which values must be tensors and where the others lie in the arena.
///
/// Its values are numbered as a plan's bases are, and those that only the plan has follow them. The base of each
/// address is the value that owns the elements. Every value that a planned call fills has an `Allocation`, and every
/// view has its `NodeCall`, in case some later node needs the tensor.
struct Draft {
  struct Value {
    /// The bytes that it takes, if a planned call fills it.
    int32_t bytes = 0;
    /// Whether the plan knows it as an address in another value.
    bool is_view = false;
    /// A small argument is freed with the others at the end of the run, which costs less than a call.
    bool is_worth_releasing = true;
  };

  /// Nothing, if the arena would be beyond an address's reach.
  std::optional<Plan> finish(const NodeList& nodes) &&;

  Plan plan;
  PoolVector<Value> values;
  /// The sizes for the allocations. Most of those are dropped, so they are not yet among the plan's extents.
  PoolVector<int64_t> sizes;
};

}  // namespace topcell
