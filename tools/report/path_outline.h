#pragma once

#include <map>

#include "grad/record.h"

namespace topcell::tools {

/// The tree of the paths that a cell's steps took, whether or not the cell saved them.
class PathOutline {
 public:
  /// Ops that always ran one after another.
  struct Stretch {
    int depth;
    std::vector<std::string> ops;
    std::string place;
    int64_t first_step;
    int64_t steps;
    int64_t ending_steps;
  };

  void add(const Record& record, int64_t step, bool keeps_places);
  /// Each comes before those that follow from it.
  std::vector<Stretch> stretches() const;

 private:
  struct Node {
    std::string op = {};
    std::string place = {};
    int64_t first_step = 0;
    int64_t steps = 0;
    int64_t ending_steps = 0;
    std::map<std::vector<uint64_t>, size_t> children = {};  // by their words
  };

  std::vector<Node> nodes_{1};
};

}  // namespace topcell::tools
