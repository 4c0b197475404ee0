#pragma once

#include <list>

#include "dynamic/cell/top_cell.h"

namespace topcell {

using TopCells = std::list<TopCell>;

/// A run of words that the paths below it share.
struct Branch {
  std::vector<uint64_t> words = {};
  Branch* parent = nullptr;
  std::vector<Branch*> children = {};              // no two start with one word
  std::vector<TopCells::iterator> top_cells = {};  // of the path that ends here
  std::list<Branch>::iterator self = {};
};

/// A cell's saved paths. Branches and loops of changing length share their common start.
class PathTree {
 public:
  /// How far a path agrees with the saved ones.
  struct Match {
    Branch* branch;
    size_t in_branch;
    size_t in_path;
  };

  PathTree() { add({}); }

  Match match(std::span<const uint64_t> path);
  /// How the latest saved path that agrees this far goes on, and a top cell of it.
  static std::pair<std::vector<uint64_t>, const TopCell&> continuation(const Match& match);
  /// Gives `top` to the branch at which `path` ends. Branches keep their addresses, and a failure saves no part of it.
  Branch& insert(std::span<const uint64_t> path, TopCells::iterator top);
  /// Removes the branches that led to this one alone, if it has no top cell left.
  void prune(Branch* branch);
  size_t bytes() const { return words_ * sizeof(uint64_t) + (branches_.size() - 1) * branch_bytes; }
  /// What `bytes` would be with no other path than the one that ends here.
  static size_t bytes_to(const Branch& end);

 private:
  static constexpr size_t branch_bytes = sizeof(Branch) + 64;

  Branch& add(Branch branch);

  std::list<Branch> branches_;  // flat, so that freeing a deep tree needs no recursion
  size_t words_ = 0;
};

}  // namespace topcell
