#pragma once

#include <map>
#include <set>

#include "grad/node_info.h"
#include "grad/segments.h"
#include "runtime/modes/observer.h"
#include "runtime/tensor/growing_array.h"
#include "runtime/tensor/id_map.h"

namespace topcell {

/// Whether `keeps`, as in `Definition::keeps`, lists result `k`.
inline bool keeps_result(unsigned keeps, ptrdiff_t k) {
  return keeps & (k == 0 ? op::result & ~op::later_results : op::later_results);
}

/// Tensors that one op has saved for its gradient, which an opaque result of that op carries.
struct SavedBundle {
  PoolVector<Tensor> tensors;
  PoolVector<uint64_t> versions;
};

/// One step: its path, the sizes of its values, and the tensors that its gradient rules will read.
class Journal : public Observer {
 public:
  struct Slot {
    NodeInfo info;
    uint32_t first_size;
    int32_t saved_since = INT32_MAX;  // the first node that may read `saved`; earlier ones saw other elements
    uint64_t version = 0;
    Tensor saved = Tensor();

    bool is_kept() const { return saved_since != INT32_MAX; }
  };

  struct Entry {
    uint32_t first_word;
    int32_t first_result;
    const char* call;  // what the user called, and where
    Location at;
  };

  /// A view of a parameter that was made before the step, so that the journal does not have the op.
  struct EarlyView {
    int32_t slot;
    uint64_t parameter;
  };

  /// Nodes without results, which only put something into the path. The first node is always the arguments.
  static const detail::Definition arguments_marker;
  static const detail::Definition watch_marker;
  static const detail::Definition declaration_marker;
  static const detail::Definition checkpoint_marker;
  static const detail::Definition checkpoint_end_marker;
  static const detail::Definition refill_marker;

  /// An excerpt starts with this one instead, so that its path is never that of a whole step.
  static const detail::Definition excerpt_marker;

  /// How the slots of an excerpt are numbered in the whole step, and the other way round.
  struct Renumbering {
    PoolVector<int32_t> in_whole;
    PoolVector<int32_t> in_excerpt;  // `IdMap::absent` for the slots that the excerpt does not have
  };

  explicit Journal(const Tensors& arguments);
  /// An excerpt: these nodes of `whole`, as if they were a step of their own. It takes over the saved tensors of the
  /// slots from `first_taken` on, and shares the others. It records nothing.
  Journal(Journal& whole, std::span<const int32_t> nodes, int32_t first_taken, Renumbering& slots);
  ~Journal() override;

  void record(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) override;
  bool computed(uint64_t id) const override;
  bool tracks(const Tensor& tensor) const override;

  void mark(const detail::Definition& marker, const Tensors& tensors);
  void watch(const Tensor& tensor);
  /// Holds a tensor that the step has met, whether or not a rule reads it.
  void keep(const Tensor& tensor);
  /// Says that a result of the latest op carries a `SavedBundle`.
  void note_bundle(const Tensor& carrier) { bundles_.push_back(find(carrier)); }
  /// Keeps a tensor alive for as long as the journal, whether or not the step meets it.
  void hold(const Tensor& tensor) { held_.push_back(tensor); }
  void begin_checkpoint();
  void end_checkpoint();
  /// Replaces by copies what it has saved of the storage of `shared`, which a host is about to get.
  void copy_saved(const Tensor& shared);
  /// `IdMap::absent` for a tensor that the step has not met. A parameter is another value while it is frozen.
  int32_t find(const Tensor& tensor) const { return slot_numbers_.find(key_of(tensor.body())); }
  /// The slot of those uses of a tensor that a gradient flows through, if there are any.
  int32_t find_tracked(const Tensor& tensor) const;
  /// Whether the slot stands for a parameter as it was used while frozen.
  bool was_frozen(int32_t slot, const Tensor& parameter) const {
    return slot_numbers_.find(frozen_key(parameter.id())) == slot;
  }
  /// Fails if an op could not be recorded, for want of memory.
  void require_whole() const;

  std::span<const uint64_t> path() const { return path_; }
  std::span<const Entry> entries() const { return entries_; }
  /// The nodes that are not markers.
  int64_t op_count() const { return std::ssize(entries_) - marker_count_; }
  DynamicDetectNodeInfo info(int32_t node) const { return DynamicDetectNodeInfo(&path_[entries_[node].first_word]); }
  std::span<const Slot> slots() const { return slots_; }
  /// The sizes of every slot, in order.
  Extents sizes() const { return sizes_; }
  Extents sizes(int32_t slot) const { return sizes().subspan(slots_[slot].first_size, slots_[slot].info.rank); }

  /// Whether each rule reads its tensors from its own slots, and none from a recomputation or a refill.
  bool has_plain_reads() const { return segments_.empty() && refills_.empty(); }
  const Segments& segments() const { return segments_; }
  std::span<const EarlyView> early_views() const { return early_views_; }

  /// The slot that has saved the elements of `slot` as `node` saw them: `slot` itself, unless a host has refilled it.
  int32_t holder_of(int32_t slot, int32_t node) const { return refills_.empty() ? slot : find_refill(slot, node); }
  /// What the rule of `node` reads. Fails, naming the op, if it was written since.
  const Tensor& saved(int32_t slot, int32_t node) const {
    const Slot& entry = slots_[slot];
    if (!entry.saved.defined() || !is_unchanged(entry.saved, entry.version) || node < entry.saved_since) {
      fail_to_read(slot, node);
    }
    return entry.saved;
  }
  Tensor take_saved(int32_t slot) { return std::move(slots_[slot].saved); }
  /// `mul (model.cc:31)`
  std::string call_text(int32_t node) const;

 private:
  /// What `record` learns from the inputs of an op.
  struct InputSummary {
    bool any_needs_gradient = false;
    unsigned keeps = op::nothing;  // what the op's rule will read, as in `Definition::keeps`
  };

  /// The key of a parameter while it is frozen. Ids count upwards, so the complement of one is no tensor's id.
  static uint64_t frozen_key(uint64_t id) { return ~id; }
  /// The key of storage that only views show. A stack may be such storage and also a value of the step.
  static uint64_t storage_key(uint64_t id) { return id ^ (UINT64_C(1) << 62); }
  static uint64_t key_of(const Body& body) { return body.role == Role::frozen ? frozen_key(body.id) : body.id; }
  template <size_t input_count>
  void record_counted(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results);
  uint64_t* write_header(detail::Primitive op, size_t input_count, size_t result_count);
  InputSummary write_inputs(const detail::Definition& definition, op::Inputs inputs, size_t count, uint64_t* wiring);
  int32_t add_result(const Tensor& result, bool needs_gradient);
  int32_t add_slot(const Tensor& tensor, NodeInfo::Kind kind, bool needs_gradient);
  int32_t add_outside(const Tensor& tensor);
  int32_t slot_for(const Tensor& tensor);
  int32_t first_user(int32_t slot);
  bool can_drop(const detail::Definition& definition, op::Inputs inputs, std::span<const Tensor> results) const;
  void save(int32_t slot, const Tensor& tensor);
  void save_with_care(int32_t slot, const Tensor& tensor);
  void save_in_segment(op::Inputs inputs, std::span<const Tensor> results, unsigned keeps);
  void mark_refills();
  void index_saved();
  int32_t find_refill(int32_t slot, int32_t node) const;
  [[noreturn]] void fail_to_read(int32_t slot, int32_t node) const;

  GrowingArray<uint64_t> path_;
  GrowingArray<Entry> entries_;
  GrowingArray<Slot> slots_;
  GrowingArray<int64_t> sizes_;
  IdMap slot_numbers_;
  PoolVector<int32_t> first_users_;  // for each slot, the first op to read it, among the searched nodes
  Segments segments_;
  PoolVector<EarlyView> early_views_;
  // Maps a slot, and the first node that saw new elements in it, to the slot that holds a copy of those elements.
  std::map<std::pair<int32_t, int32_t>, int32_t> refills_;
  PoolVector<Tensor> refilled_;  // the tensors in which the node being recorded has found new elements
  PoolVector<Tensor> held_;
  PoolVector<int32_t> bundles_;  // the slots that carry a `SavedBundle`, in order
  // The slots that the indexed nodes have saved, sorted by the owner of their storage.
  std::set<std::pair<const Body*, int32_t>> saved_by_owner_;
  int32_t indexed_nodes_ = 0;
  uint64_t first_id_ = next_id();
  int32_t searched_nodes_ = 0;
  int32_t marker_count_ = 0;
  bool is_excerpt_ = false;
  bool whole_ = true;  // false during each change, so that it stays false if an allocation throws
};

/// Calls `visit` with the journal of each tape of this thread that is recording.
template <class Visit>
void for_recording_tapes(const Visit& visit) {
  for_recording_observers([&](Observer& observer) {
    if (auto* journal = dynamic_cast<Journal*>(&observer)) visit(*journal);
  });
}

/// `Journal::copy_saved` for each open tape of this thread.
void copy_saved_elements(const Tensor& shared);

}  // namespace topcell
