#pragma once

#include <map>

#include "grad/journal.h"

namespace topcell::command {

/// The tree of the paths that a cell's steps took, whether or not the cell saved them.
class PathOutline {
 public:
  /// Ops that always ran one after another.
  struct Stretch {
    int depth;
    std::vector<std::string> ops;
    std::string location;
    int64_t first_step;
    int64_t steps;
    int64_t ending_steps;
  };

  void add(const Journal& journal, int64_t step, bool keeps_locations);
  /// Each comes before those that follow from it.
  std::vector<Stretch> stretches() const;

 private:
  struct Fork {
    std::string op = {};
    std::string location = {};
    int64_t first_step = 0;
    int64_t steps = 0;
    int64_t ending_steps = 0;
    std::map<std::vector<uint64_t>, size_t> children = {};  // by their words
  };

  std::vector<Fork> nodes_{1};
};

}  // namespace topcell::command
