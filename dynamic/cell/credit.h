#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace topcell {

/// Sets what a cell's builds have cost against what its reuses have saved, so that it stops building where that does
/// not pay. It counts nodes and never reads a clock, so outcomes repeat. The unit is a fiftieth of the time in which
/// the gradient of one small node is interpreted.
class Credit {
 public:
  /// A build may overdraw it, so that even the largest step gets one.
  bool allows_build() const { return balance_ > 0; }

  void note_build(int64_t nodes) { add(-300 * nodes); }
  void note_optimisation(int64_t nodes) { add(-500 * nodes); }
  void note_reuse(int64_t nodes) { add(30 * nodes); }
  /// A refused build earns a little too. So a cell tries again in time, at 2% of what it spends on interpreting.
  /// Gives true for the cell's first refusal, which is the only one that is reported.
  bool refuse(int64_t nodes) {
    add(nodes);
    return !std::exchange(has_refused_, true);
  }

 private:
  /// It starts with this much, which builds and optimises about 25,000 nodes.
  static constexpr int64_t most = 20'000'000;

  void add(int64_t amount) { balance_ = std::min(balance_ + amount, most); }

  int64_t balance_ = most;
  bool has_refused_ = false;
};

}  // namespace topcell
