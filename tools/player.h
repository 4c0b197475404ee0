#pragma once

#include <topcell/cell.h>

#include <map>

#include "tools/trace.h"

namespace topcell::tools {

/// What a step gave. Its outputs may be views of parameters, which the cell's next step overwrites.
struct StepResult {
  Tensors outputs;
  Tensors gradients;
  Outcome outcome = Outcome::none;
  /// From the opening of the tape to the gradient.
  double seconds = 0;
  /// If the step threw, nothing else is set.
  std::optional<std::string> error;
};

/// Runs steps, and keeps the cells and the parameters that they name.
class Player {
 public:
  StepResult play(const Step& step);
  /// Plays the steps that name this cell on `cell`. Call it before the first of them.
  void use_cell(const std::string& name, Cell cell);
  /// In the order of their first steps.
  const std::vector<Cell>& cells() const { return cells_; }

 private:
  const Cell& cell_named(const std::string& name);
  Tensor tensor_for(const std::string& cell, const Leaf& leaf);

  std::vector<Cell> cells_;
  std::map<std::string, size_t> cell_positions_;
  std::map<std::pair<std::string, std::string>, Tensor> parameters_;  // by cell and name
};

}  // namespace topcell::tools
