#pragma once

#include "runtime/tensor/storage.h"

namespace topcell {

/// From tensors' ids to numbers. It writes nothing into a tensor, which other threads and tapes may share.
/// The ids that this thread has given out since the map was made index an array; the others are hashed.
class IdMap {
 public:
  static constexpr int32_t absent = -1;

  int32_t find(uint64_t id) const {
    const uint64_t age = id - first_recent_;
    if (age < recent_.size() && recent_[age] != absent) return recent_[age];
    return table_.empty() ? absent : table_[bucket_of(id)].number;
  }

  void insert(uint64_t id, int32_t number) {
    const uint64_t age = id - first_recent_;
    if (age >= recent_.size()) [[unlikely]] {
      if (age >= recent_.size() + widest_gap) return insert_hashed(id, number);
      recent_.resize(2 * age + 64, absent);
    }
    recent_[age] = number;
  }

 private:
  static constexpr uint64_t widest_gap = 4096;

  struct Entry {
    uint64_t id = 0;
    int32_t number = absent;
  };

  size_t bucket_of(uint64_t id) const {
    size_t bucket = id * 0x9e3779b97f4a7c15ULL >> 32;
    const size_t mask = table_.size() - 1;
    bucket &= mask;
    while (table_[bucket].number != absent && table_[bucket].id != id) bucket = (bucket + 1) & mask;
    return bucket;
  }

  [[gnu::noinline]] void insert_hashed(uint64_t id, int32_t number) {
    if (2 * hashed_ >= table_.size()) {
      const size_t larger = std::max<size_t>(32, 4 * table_.size());
      const PoolVector<Entry> old_table = std::exchange(table_, PoolVector<Entry>(larger));
      for (const Entry& entry : old_table) {
        if (entry.number != absent) table_[bucket_of(entry.id)] = entry;
      }
    }
    table_[bucket_of(id)] = {id, number};
    ++hashed_;
  }

  uint64_t first_recent_ = next_id();
  PoolVector<int32_t> recent_;
  PoolVector<Entry> table_;
  size_t hashed_ = 0;
};

}  // namespace topcell
