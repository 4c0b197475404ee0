// How a journal keeps elements that a host may overwrite without telling: it copies them.

#include "grad/journal.h"
#include "runtime/tensor/host_memory.h"

namespace topcell {
namespace {

/// A copy with the tensor's own id, so that a differentiable gradient which reads the copy leads back to the tensor.
Tensor snapshot_of(const Tensor& tensor) { return with_identity(compact_copy(tensor), tensor.id()); }

void replace_by_copy(Tensor& saved, uint64_t& version) {
  if (!is_unchanged(saved, version) || belongs_to_parameter(saved)) return;
  saved = snapshot_of(saved);
  version = version_of(saved);
}

}  // namespace

/// The slow form of `save`, for elements that may have changed since they were saved, or may change unseen later.
void Journal::save_with_care(int32_t slot, const Tensor& tensor) {
  Slot& entry = slots_[holder_of(slot, INT32_MAX)];
  if (!entry.is_kept()) {
    entry.saved = may_change_unseen(tensor) ? snapshot_of(tensor) : tensor;
    entry.saved_since = 0;
    entry.version = version_of(entry.saved);
  } else if (entry.saved.body().owner != tensor.body().owner) {
    // The journal holds a copy, and only a comparison can tell whether the host has written since.
    if (!have_same_bytes(entry.saved, tensor)) refilled_.push_back(tensor);
  } else if (entry.version != version_of(tensor)) {
    // The tensor was written, so the rules of the earlier nodes can no longer read it.
    entry.saved_since = static_cast<int32_t>(entries_.size()) - 1;
    entry.version = version_of(tensor);
  }
}

/// Each new filling gets a slot of its own, through a marker, so that a gradient graph has a parameter for it.
void Journal::mark_refills() {
  const auto node = static_cast<int32_t>(entries_.size()) - 1;
  whole_ = false;
  Tensors pairs;  // each refilled tensor, followed by a copy of it
  for (const Tensor& tensor : std::exchange(refilled_, {})) {
    const auto holder = static_cast<int32_t>(slots_.size() + pairs.size() / 2);
    if (!refills_.try_emplace({find(tensor), node}, holder).second) continue;
    pairs.push_back(tensor);
    pairs.push_back(compact_copy(tensor));
  }
  whole_ = true;
  mark(refill_marker, pairs);
  for (size_t i = 0; i < pairs.size(); i += 2) {
    Slot& holder = slots_[find(pairs[i + 1])];
    holder.saved = with_identity(pairs[i + 1], pairs[i].id());
    holder.saved_since = 0;
  }
}

int32_t Journal::find_refill(int32_t slot, int32_t node) const {
  const auto later = refills_.upper_bound({slot, node});
  if (later == refills_.begin()) return slot;
  const auto& [slot_and_node, holder] = *std::prev(later);
  return slot_and_node.first == slot ? holder : slot;
}

/// Brings `saved_by_owner_` up to date. Each node is indexed once, however many tensors are exported.
void Journal::index_saved() {
  const auto add = [&](int32_t slot) {
    const Tensor& saved = slots_[slot].saved;
    if (!saved.defined()) return;
    saved_by_owner_.emplace(saved.body().owner, slot);
    if (!std::ranges::binary_search(bundles_, slot)) return;
    for (const Tensor& tensor : carried<SavedBundle>(saved).tensors) saved_by_owner_.emplace(tensor.body().owner, slot);
  };
  for (; indexed_nodes_ < std::ssize(entries_); ++indexed_nodes_) {
    const DynamicDetectNodeInfo node = info(indexed_nodes_);
    for (int i = 0; i < node.input_count(); ++i) add(node.input(i).slot);
    for (int k = 0; k < node.result_count(); ++k) add(entries_[indexed_nodes_].first_result + k);
  }
}

void Journal::copy_saved(const Tensor& shared) {
  index_saved();
  const Body* owner = shared.body().owner;
  const auto is_shared = [&](const Tensor& saved) { return saved.body().owner == owner; };
  for (auto entry = saved_by_owner_.lower_bound({owner, 0}); entry != saved_by_owner_.end() && entry->first == owner;
       entry = saved_by_owner_.erase(entry)) {
    Slot& slot = slots_[entry->second];
    if (is_shared(slot.saved)) replace_by_copy(slot.saved, slot.version);
    if (!std::ranges::binary_search(bundles_, entry->second)) continue;
    auto& [tensors, versions] = const_cast<SavedBundle&>(carried<SavedBundle>(slot.saved));
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (is_shared(tensors[i])) replace_by_copy(tensors[i], versions[i]);
    }
  }
}

void copy_saved_elements(const Tensor& shared) {
  if (may_change_unseen(shared) || belongs_to_parameter(shared)) return;
  for (Observer* observer = thread_state.observers; observer; observer = observer->outer()) {
    if (auto* journal = dynamic_cast<Journal*>(observer)) journal->copy_saved(shared);
  }
}

}  // namespace topcell
