// Note [Gradients as rows]
// If a step only selects rows of a matrix, as `embedding` does, the backward pass makes no gradient of the matrix's
// size. It lists the gradients of the selected rows with their positions, in the order in which it meets them. That
// depends on the path alone, so it is the same cached or not. `Gradients` adds the rows to zeros, in that order, when
// something asks for the whole, and an optimizer that takes rows adds them up in the same order.

#include <topcell/ops/copies.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>

#include "grad/backward_pass.h"

namespace topcell {

/// Stands in for the rule of the node, which selects rows.
void BackwardPass::keep_rows() {
  Tensor positions = tensor_at(1);
  Tensor values = seed(0);
  if (positions.dtype() != int64) positions = to(positions, int64);
  if (positions.rank() == 0) {
    positions = unsqueeze(positions, 0);
    values = unsqueeze(values, 0);
  } else if (positions.rank() > 1) {
    positions = flatten(positions);
    values = flatten(values, 0, -2);
  }
  add_rows(input_slots_[0], std::move(positions), std::move(values));
}

void BackwardPass::add_rows(int32_t slot, Tensor positions, Tensor values) {
  Rows& rows = rows_[slot];
  rows.positions.push_back(std::move(positions));
  rows.values.push_back(std::move(values));
}

void BackwardPass::copy_rows() {
  for (auto& [slot, rows] : rows_) {
    for (; rows.copied < rows.values.size(); ++rows.copied) {
      rows.positions[rows.copied] = clone(rows.positions[rows.copied]);
      rows.values[rows.copied] = clone(rows.values[rows.copied]);
    }
  }
}

void BackwardPass::append_rows(const Request& request, PoolVector<Tensor>& gradients) {
  const auto as_one = [](const PoolVector<Tensor>& pieces) { return pieces.size() == 1 ? pieces[0] : cat(pieces); };
  for (size_t i = 0; i < request.wrt.size(); ++i) {
    const auto entry = rows_.find(request.wrt[i]);
    if (entry != rows_.end()) gradients[i] = as_one(entry->second.values);
    gradients.push_back(entry != rows_.end() ? as_one(entry->second.positions) : Tensor());
  }
}

}  // namespace topcell
