#pragma once

#include "runtime/tensor/storage.h"

namespace topcell {

/// Where the segments of a step begin and end, and which results they drop. A segment is the nodes of one call of
/// `checkpoint`, and may hold others. All of this follows from the path, so one gradient graph serves every step on it.
class Segments {
 public:
  static constexpr int32_t none = -1;

  void begin(int32_t node) {
    runs_.push_back({node, INT32_MAX, open_});
    open_ = static_cast<int32_t>(runs_.size()) - 1;
  }
  void end(int32_t node) {
    runs_[open_].end_node = node;
    open_ = runs_[open_].outer;
  }
  /// The slot is a result that the open segment can compute again. `id` is that of its tensor.
  void drop(int32_t slot, uint64_t id) {
    dropped_.resize(slot + 1);
    dropped_[slot] = {id, open_};
  }

  bool empty() const { return runs_.empty(); }
  bool is_open() const { return open_ != none; }
  int32_t first_node(int32_t segment) const { return runs_[segment].first_node; }
  bool is_dropped(int32_t slot) const { return slot < std::ssize(dropped_) && dropped_[slot].segment != none; }
  uint64_t id_of(int32_t slot) const { return dropped_[slot].id; }

  /// The segment that computes `slot` again for the node that reads it: the smallest that holds both. If there is
  /// none, the journal keeps the tensor for that node.
  int32_t recomputing(int32_t slot, int32_t reader) const {
    int32_t segment = is_dropped(slot) ? dropped_[slot].segment : none;
    while (segment != none && reader >= runs_[segment].end_node) segment = runs_[segment].outer;
    return segment;
  }

 private:
  struct Run {
    int32_t first_node;
    int32_t end_node;
    int32_t outer;
  };
  struct Dropped {
    uint64_t id = 0;
    int32_t segment = none;
  };

  PoolVector<Run> runs_;
  PoolVector<Dropped> dropped_;  // by slot
  int32_t open_ = none;
};

}  // namespace topcell
