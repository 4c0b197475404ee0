#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "dynamic/widening/miss_log.h"

namespace topcell {

/// Adds a word to a hash.
inline uint64_t mixed(uint64_t hash, uint64_t word) { return (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15ULL; }

/// Stops a cell from building graphs that will not be used again. Hashes are only hints: no graph is ever trusted on
/// one.
class Backoff {
 public:
  static uint64_t hash(std::span<const uint64_t> path, std::span<const int64_t> sizes) {
    uint64_t hash = 0;
    for (const uint64_t word : path) hash = mixed(hash, word);
    for (const int64_t size : sizes) hash = mixed(hash, size);
    return hash;
  }

  bool is_backed_off() const { return new_in_a_row_ >= new_paths_before_backoff; }
  void note_new_path() {
    if (!is_backed_off()) ++new_in_a_row_;
  }
  void note_repeat() {
    new_in_a_row_ = 0;
    reported_ = false;
  }
  /// True the first time that it is asked in each spell of backing off.
  bool should_report() { return !std::exchange(reported_, true); }

  /// Remembers a path, and tells whether it came lately.
  bool came_before(uint64_t hash) { return std::exchange(hint(hash).hash, hash) == hash; }
  void note_too_large(uint64_t hash) { hint(hash).too_large = hash; }
  bool is_too_large(uint64_t hash) { return !hints_.empty() && hint(hash).too_large == hash; }

 private:
  struct Hint {
    uint64_t hash = 0;
    uint64_t too_large = 0;
  };

  Hint& hint(uint64_t hash) {
    hints_.resize(4096);
    return hints_[hash >> 52];  // the top 12 bits
  }

  int new_in_a_row_ = 0;
  bool reported_ = false;
  std::vector<Hint> hints_;
};

}  // namespace topcell
