#include "runtime/ops/contraction_order.h"

#include <topcell/tensor.h>

#include <bit>
#include <cmath>

namespace topcell::op {

ContractionOrder::ContractionOrder(std::span<const uint64_t> operands, uint64_t result,
                                   std::span<const int64_t> sizes) {
  const auto volume = [&](uint64_t labels) {
    double product = 1;
    for (; labels; labels &= labels - 1) product *= static_cast<double>(sizes[std::countr_zero(labels)]);
    return product;
  };
  const unsigned all = (1U << operands.size()) - 1;
  std::array<uint64_t, 1 << most_operands> inside;
  inside[0] = 0;
  for (unsigned set = 1; set <= all; ++set) inside[set] = inside[set & (set - 1)] | operands[std::countr_zero(set)];

  std::array<double, 1 << most_operands> costs;
  for (unsigned set = 1; set <= all; ++set) {
    labels_[set] = inside[set] & (inside[all ^ set] | result);
    // The last operand is in the second part. Of equal costs the first wins, which goes from left to right.
    const unsigned others = set ^ std::bit_floor(set);
    first_parts_[set] = others;
    costs[set] = others == 0 ? 0 : HUGE_VAL;
    if (std::popcount(labels_[set]) > max_rank) continue;
    for (unsigned part = others; part != 0; part = (part - 1) & others) {
      const double cost = costs[part] + costs[set ^ part] + volume(labels_[part] | labels_[set ^ part]);
      if (cost >= costs[set]) continue;
      costs[set] = cost;
      first_parts_[set] = part;
    }
  }
}

}  // namespace topcell::op
