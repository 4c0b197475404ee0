#pragma once

#include <topcell/cell.h>

#include "dynamic/cell/path_tree.h"

namespace topcell {

/// Checks every node of a step against a cell's saved paths: see Note [A path].
class NodeDynamicDetect {
 public:
  NodeDynamicDetect(PathTree& saved, const Journal& journal) : journal_(journal), match_(saved.match(journal.path())) {}

  /// The saved path with exactly the step's nodes, or null.
  Branch* path() const {
    const bool ends_here = match_.in_path == journal_.path().size() && match_.in_branch == match_.branch->words.size();
    return ends_here && !match_.branch->top_cells.empty() ? match_.branch : nullptr;
  }

  /// Whether any saved path starts with the same marker, which tells a whole step from an excerpt.
  bool has_path_of_its_kind() const { return match_.in_path != 0; }

  /// Says which node differed first, and how.
  void describe(Miss& miss) const;

 private:
  const Journal& journal_;
  PathTree::Match match_;
};

/// Gives a miss the op's number and the user's line.
void locate(Miss& miss, const Journal& journal, int32_t node);
/// `argument 0`, `parameter 2`, `constant 1` or `the result of op 7`. Outside tensors are counted by first use.
std::string slot_text(const Journal& journal, int32_t slot);
/// The node that makes a slot, or that first reads an outside one.
int32_t node_of(const Journal& journal, int32_t slot);

}  // namespace topcell
