#pragma once

#include <topcell/cell.h>

#include <chrono>

namespace topcell {

/// A cell backs off after this many new paths in a row.
inline constexpr int new_paths_before_backoff = 64;

/// Times a build.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Keeps the first misses of a cell or a jitted function, which are its warm-up, and the latest.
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
/// The member of `stats` that counts this outcome; for `Outcome::none`, the one that counts all steps.
int64_t& counter_of(CellStats& stats, Outcome outcome);

}  // namespace topcell
