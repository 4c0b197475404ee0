#pragma once

#include <topcell/cell.h>

#include "dynamic/cell/top_cell.h"

namespace topcell {

/// Follows a cell's argument shapes, and decides how wide each top cell is built.
class TopCellUnknownShapeDetect {
 public:
  /// The first argument whose rank the cell has not allowed for, if any.
  std::optional<int> new_rank(const Journal& journal) const;
  /// Takes in the step's arguments, and gives the width for its path. `outgrown` is that path's top cell, if it has
  /// one.
  Widening widen(const Journal& journal, std::span<const Declaration> declarations, const TopCell* outgrown);
  /// Takes in what was built, so that a new branch starts as wide as the cell is.
  void adopt(const Journal& journal, const DynamicShape& shape);
  /// Takes in the step's arguments alone.
  void observe(const Journal& journal);

  const std::vector<Abstract>& arguments() const { return arguments_; }

 private:
  void apply_auto_dynamic(const Journal& journal);

  std::vector<Abstract> arguments_;
  Width width_ = Width::fixed;
};

/// Says which value of the step has sizes that `shape` does not serve, and gives its slot.
int32_t describe_breach(Miss& miss, const Journal& journal, const DynamicShape& shape);
std::string type_text(const Journal& journal, int32_t slot, const DynamicShape& shape);

}  // namespace topcell
