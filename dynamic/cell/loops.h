#pragma once

// Note [Loops]
// A host's loop shows in a path as a stretch of ops that repeats. As with a size, a cell first takes its count as
// fixed, and saves the whole path. When the same program comes with another count, the cell *folds* it: from then on it
// cuts each loop into stretches of a few turns, and runs one saved graph for all of those. The ops outside the loops,
// and the first and last turns, are interpreted.
//
// All that is found here is a hint. Each stretch is checked against the saved paths word by word, as a whole step is.

#include <topcell/cell.h>

#include <map>

#include "grad/backward_pass.h"

namespace topcell {

struct Loop {
  int32_t first_node;
  int32_t period;  // the nodes of one turn
  int32_t count;
  uint64_t body;  // a hash of a turn's ops, whichever of them it starts with
};

/// The loops of one step.
class StepLoops {
 public:
  /// A cell folds nothing for a loop of fewer nodes. Its whole paths are small, are few, and run faster.
  static constexpr int32_t least_folded_nodes = 128;

  explicit StepLoops(const Journal& journal);

  /// A hash of which op follows which. It is the same for steps that differ only in how often their loops run.
  uint64_t program() const { return program_; }
  /// In order. Of two that are nested, it has the outer one, unless the count of the inner one varies between its
  /// turns.
  std::span<const Loop> loops() const { return loops_; }
  PoolVector<Stretch> stretches() const;

 private:
  uint64_t program_ = 0;
  PoolVector<Loop> loops_;
};

/// The counts that a cell has seen, for each program that has a long loop. Past 64 KiB it forgets them all.
class LoopCounts {
 public:
  enum class State : uint8_t {
    fixed,     // no count has changed yet
    on_trial,  // it is being folded for the first time
    folded,
    unfoldable,  // the backward pass could hand over none of its stretches
  };

  State state_of(const StepLoops& step) const;
  bool has_folded() const { return has_folded_; }
  void fold(const StepLoops& step);
  /// Is told whether a folded step has handed over any stretch. Gives false if the program has thereby proved
  /// unfoldable.
  bool end_trial(uint64_t program, bool has_served);
  /// Notes the step's counts. If a long loop had another before, it says so in `miss`, and gives that loop.
  const Loop* find_change(const StepLoops& step, Miss& miss);

 private:
  struct Program {
    std::vector<Loop> loops;
    State state = State::fixed;
  };

  Program& entry_for(const StepLoops& step);

  std::map<uint64_t, Program> programs_;
  size_t bytes_ = 0;
  bool has_folded_ = false;
};

}  // namespace topcell
