#pragma once

#include <topcell/cell.h>

namespace topcell {

/// Keeps a cell's first misses, which are its warm-up, and its latest.
class MissLog {
 public:
  void add(const Miss& miss) {
    if (kept_.misses.size() == first_kept + latest_kept) {
      kept_.misses.erase(kept_.misses.begin() + first_kept);
      ++kept_.omitted;
    }
    kept_.misses.push_back(miss);
  }
  const Explanation& explanation() const { return kept_; }

  static constexpr size_t first_kept = 16;
  static constexpr size_t latest_kept = 48;

 private:
  Explanation kept_;
};

std::string miss_text(const Miss& miss);

}  // namespace topcell
