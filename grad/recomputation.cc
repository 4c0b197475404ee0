// How a backward pass gets the values that a segment has dropped. When a rule first asks for one, the segment's
// ops run again in order, once, and leave all that its other rules will ask for.

#include "grad/backward_pass.h"

namespace topcell {

const Tensor& BackwardPass::read(int32_t slot, int32_t node) {
  const int32_t segment = journal_.segments().recomputing(slot, node);
  if (segment == Segments::none) return load(journal_.holder_of(slot, node), node);
  if (!recomputed_[slot].defined()) recompute(segment, slot);
  return recomputed_[slot];
}

/// What the rule of `node` is expected to read, as in `Definition::keeps`. If it reads more, that only costs time.
uint16_t BackwardPass::rule_reads(int32_t node) const {
  const DynamicDetectNodeInfo info = journal_.info(node);
  const auto results = std::span(leads_to_output_).subspan(journal_.entries()[node].first_result, info.result_count());
  if (!info.definition().gradient || std::ranges::count(results, true) == 0) return op::nothing;
  const auto& keeps = info.definition().keeps;
  uint16_t reads = op::nothing;
  for (int i = 0; i < info.input_count(); ++i) {
    if (flows_[info.input(i).slot].wanted) reads |= keeps[std::min<size_t>(i, keeps.size() - 1)];
  }
  return reads;
}

void BackwardPass::recompute(int32_t segment, int32_t asked) {
  constexpr int32_t unneeded = -1;
  constexpr int32_t stays = INT32_MAX;
  const Segments& segments = journal_.segments();
  const int32_t first_node = segments.first_node(segment);
  const int32_t first_slot = journal_.entries()[first_node].first_result;
  const int32_t end_slot = journal_.entries()[node_].first_result + journal_.info(node_).result_count();
  // For each slot: the last repeated node that reads it, or `stays` if it must outlast this call, or `unneeded`.
  PoolVector<int32_t> last_readers(end_slot - first_slot, unneeded);
  const auto is_own = [&](int32_t slot) { return slot >= first_slot && segments.is_dropped(slot); };
  const auto need = [&](int32_t slot, int32_t until) {
    int32_t& last_reader = last_readers[slot - first_slot];
    last_reader = std::max(last_reader, recomputed_[slot].defined() ? stays : until);
  };

  // Backwards, to find the ops that must run and how long each result is needed.
  need(asked, stays);
  PoolVector<int32_t> repeated;
  for (int32_t node = node_; node > first_node; --node) {
    const DynamicDetectNodeInfo info = journal_.info(node);
    const int32_t first_result = journal_.entries()[node].first_result;
    uint16_t reads = rule_reads(node);
    bool runs = false;
    for (int32_t slot = first_result; slot < first_result + info.result_count() && is_own(slot); ++slot) {
      if (segments.recomputing(slot, node) != segment) {
        reads = op::everything;  // an inner segment will run this op again in its turn
      } else if (keeps_result(reads, slot - first_result)) {
        need(slot, stays);
      }
      runs |= last_readers[slot - first_slot] != unneeded && !recomputed_[slot].defined();
    }
    for (int i = 0; i < info.input_count(); ++i) {
      const int32_t slot = info.input(i).slot;
      if ((reads & op::input(i)) && segments.recomputing(slot, node) == segment) need(slot, stays);
      if (runs && is_own(slot)) need(slot, node);
    }
    if (runs) repeated.push_back(node);
  }

  begin_recomputing();
  PoolVector<const Tensor*> inputs;
  for (; !repeated.empty(); repeated.pop_back()) {
    const int32_t node = repeated.back();
    const DynamicDetectNodeInfo info = journal_.info(node);
    const int32_t first_result = journal_.entries()[node].first_result;
    inputs.clear();
    for (int i = 0; i < info.input_count(); ++i) inputs.push_back(&read(info.input(i).slot, node));
    PoolVector<Tensor> results(info.result_count());
    repeat(info.primitive(), op::Inputs(inputs), results, first_result);
    for (int32_t slot = first_result; slot < first_result + info.result_count(); ++slot) {
      if (last_readers[slot - first_slot] != unneeded) recomputed_[slot] = std::move(results[slot - first_result]);
    }
    for (int i = 0; i < info.input_count(); ++i) {
      const int32_t slot = info.input(i).slot;
      if (is_own(slot) && last_readers[slot - first_slot] == node) recomputed_[slot] = {};
    }
  }
}

}  // namespace topcell
