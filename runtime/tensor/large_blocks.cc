// Note [Large blocks]
// A warm step must find all its blocks here, yet the pool should hold little more than the peak: the most bytes that
// have been in use at once. Time is counted in requests.
//
//   - A block serves requests down to a quarter of its size, so batches of varying length share one set of blocks. That
//     stops once the blocks in use outgrow the peak, as when small results that are kept sit in large blocks.
//   - Before a new block takes the pool beyond its budget, the idle blocks go that have waited longest.
//   - A block that has been idle for long goes too, and the peak falls by as much.
//   - If a size that was met before finds no block because one was given back, the work repeats. The budget and the
//     patience then grow until it fits.

#include "runtime/tensor/large_blocks.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <mutex>
#include <new>
#include <utility>

#include "kernels/machine/poison.h"
#include "kernels/machine/system_memory.h"

namespace topcell::pool {
namespace {

/// There are eight classes to each doubling.
constexpr int large_class_of(size_t bytes) {
  const int shift = std::bit_width(bytes - 1) - 4;
  return static_cast<int>((bytes - 1) >> shift) + 8 * shift;
}

constexpr size_t large_class_bytes(int size_class) { return size_t(size_class % 8 + 9) << (size_class / 8 - 1); }

constexpr size_t largest_block = size_t{1} << 56;
// How many classes above its own may serve a request: at any time, and while the blocks in use leave room.
constexpr int tight_slack = 1;
constexpr int loose_slack = 16;
constexpr int large_class_count = large_class_of(largest_block) + loose_slack + 1;
// These are multiples of the peak: what the blocks in use may come to by loose fits, and what all blocks may.
constexpr double loose_share = 1.3;
constexpr double budget_share = 1.45;

struct alignas(64) LargeHeader {
  LargeHeader* next;
  int size_class;
  uint64_t idle_since;

  size_t bytes() const { return large_class_bytes(size_class); }
};

/// Blocks that go back to the system when it ends, which is after the lock is released.
class Discards {
 public:
  Discards() = default;
  Discards(const Discards&) = delete;
  Discards& operator=(const Discards&) = delete;
  ~Discards() {
    while (LargeHeader* block = first_) {
      first_ = block->next;
      kernels::give_to_system(block, sizeof(LargeHeader) + block->bytes());
    }
  }

  void add(LargeHeader* block) { block->next = std::exchange(first_, block); }

 private:
  LargeHeader* first_ = nullptr;
};

class LargeBlocks {
 public:
  /// Gives an idle block; or null, once it has made room for a new one.
  LargeHeader* take(size_t bytes, Discards& discards) {
    if (++now_ % sweep_interval == 0) discard_stale(discards);
    const int own = large_class_of(bytes);
    const double peak = std::max(peak_, asked_ + bytes);
    for (int size_class = own; size_class <= own + loose_slack; ++size_class) {
      if (!idle_[size_class]) continue;
      if (size_class > own + tight_slack && lent_ + large_class_bytes(size_class) > loose_share * peak) break;
      return lend(unlink(idle_[size_class]), bytes);
    }
    make_room(bytes, discards);
    return nullptr;
  }

  LargeHeader* lend(LargeHeader* block, size_t bytes) {
    lent_ += block->bytes();
    asked_ += bytes;
    peak_ = std::max(peak_, asked_);
    return block;
  }

  void give(LargeHeader* block, size_t bytes) {
    lent_ -= block->bytes();
    asked_ -= bytes;
    idle_bytes_ += block->bytes();
    block->idle_since = now_;
    block->next = std::exchange(idle_[block->size_class], block);
  }

  /// Also forgets what it has learnt.
  void release(Discards& discards) {
    for (LargeHeader*& first : idle_) {
      while (first) discards.add(unlink(first));
    }
    std::ranges::fill(evicted_, Evicted{});
    peak_ = asked_;
    allowance_ = stale_bytes_ = 0;
    patience_ = least_patience;
  }

 private:
  static constexpr uint64_t least_patience = 512;
  static constexpr uint64_t sweep_interval = 256;

  /// The blocks of a class that were given back and have not been missed, with the times of the latest.
  struct Evicted {
    int64_t count = 0;
    uint64_t at = 0;
    uint64_t idle_since = 0;
  };
  /// When a size first found no block.
  struct FirstMiss {
    size_t bytes = 0;
    uint64_t at = 0;
  };

  LargeHeader* unlink(LargeHeader*& link) {
    idle_bytes_ -= link->bytes();
    return std::exchange(link, link->next);
  }

  void evict(LargeHeader*& link, Discards& discards) {
    Evicted& evicted = evicted_[link->size_class];
    evicted = {evicted.count + 1, now_, link->idle_since};
    discards.add(unlink(link));
  }

  void discard_stale(Discards& discards) {
    for (LargeHeader*& first : idle_) {
      // Each list has the latest block first.
      LargeHeader** link = &first;
      while (*link && now_ - (*link)->idle_since <= patience_) link = &(*link)->next;
      while (*link) {
        stale_bytes_ += (*link)->bytes();
        evict(*link, discards);
      }
    }
  }

  void learn_from_miss(size_t bytes) {
    FirstMiss& first = first_misses_[bytes * 0x9e3779b97f4a7c15 >> 54];
    if (first.bytes != bytes) first = {bytes, now_};
    const int own = large_class_of(bytes);
    for (int size_class = own; size_class <= own + loose_slack; ++size_class) {
      Evicted& evicted = evicted_[size_class];
      if (evicted.count == 0 || evicted.at <= first.at) continue;
      --evicted.count;
      allowance_ += large_class_bytes(size_class);
      patience_ = std::max(patience_, 2 * (now_ - evicted.idle_since));
      return;
    }
  }

  void make_room(size_t bytes, Discards& discards) {
    // The peak falls only now. A lower one refuses loose fits, which would make a warm step call `malloc`.
    peak_ = std::max(peak_ - std::min(peak_, stale_bytes_), asked_);
    allowance_ -= std::min(allowance_, std::exchange(stale_bytes_, 0));
    learn_from_miss(bytes);

    const int own = large_class_of(bytes);
    const double budget = budget_share * std::max(peak_, asked_ + bytes) + allowance_;
    const auto last_use = [](const LargeHeader* first) { return first ? first->idle_since : UINT64_MAX; };
    while (idle_bytes_ != 0 && lent_ + idle_bytes_ + large_class_bytes(own) > budget) {
      evict(*std::ranges::min_element(idle_, {}, last_use), discards);
    }
  }

  LargeHeader* idle_[large_class_count]{};
  Evicted evicted_[large_class_count]{};
  FirstMiss first_misses_[1024]{};  // by the hash of the size
  uint64_t now_ = 0;
  uint64_t patience_ = least_patience;  // how long a block may stay idle
  size_t asked_ = 0;                    // what was asked for, of the blocks in use
  size_t lent_ = 0;                     // the size of those blocks
  size_t idle_bytes_ = 0;
  size_t peak_ = 0;
  size_t allowance_ = 0;    // what repeated work has added to the budget
  size_t stale_bytes_ = 0;  // given back for their age, and not yet taken off the peak
};

constinit std::mutex large_mutex;
constinit LargeBlocks large_blocks;

LargeHeader* take_idle(size_t bytes) {
  Discards discards;
  const std::lock_guard lock(large_mutex);
  return large_blocks.take(bytes, discards);
}

LargeHeader* take_new(size_t bytes) {
  const int size_class = large_class_of(bytes);
  void* memory = kernels::take_from_system(sizeof(LargeHeader) + large_class_bytes(size_class));
  if (!memory) return nullptr;
  const std::lock_guard lock(large_mutex);
  return large_blocks.lend(new (memory) LargeHeader{nullptr, size_class, 0}, bytes);
}

}  // namespace

void* take_large(size_t bytes) {
  [[maybe_unused]] static const int fork_handlers =
      pthread_atfork([] { large_mutex.lock(); }, [] { large_mutex.unlock(); }, [] { large_mutex.unlock(); });
  if (bytes > largest_block) return nullptr;
  LargeHeader* header = take_idle(bytes);
  if (!header) header = take_new(bytes);
  if (!header) return nullptr;
  kernels::poison(header + 1, header->bytes());
  kernels::unpoison(header + 1, bytes);
  return header + 1;
}

void give_large(void* block, size_t bytes) noexcept {
  LargeHeader* header = static_cast<LargeHeader*>(block) - 1;
  kernels::poison(block, header->bytes());
  const std::lock_guard lock(large_mutex);
  large_blocks.give(header, bytes);
}

void release_large() noexcept {
  Discards discards;
  const std::lock_guard lock(large_mutex);
  large_blocks.release(discards);
}

}  // namespace topcell::pool
