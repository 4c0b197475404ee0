#pragma once

// The reference training steps. Their numbers come from a counter-based hash, so another library can draw the same.

#include <topcell/tensor.h>

#include <functional>
#include <span>

namespace topcell::bench {

inline constexpr int batch_count = 40;

struct Workload {
  Tensors parameters;
  /// The tape's arguments for each batch: the inputs, then any targets.
  std::vector<Tensors> batches;
  std::function<Tensor(const Tensors& batch)> loss;
};

struct NamedWorkload {
  std::string_view name;
  Workload (*make)();
};

std::span<const NamedWorkload> workloads();

}  // namespace topcell::bench
