#pragma once

#include <topcell/jit.h>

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

/// The jitted function for the steps of one cell that have one list of ops.
class JittedOps : Jit {
 public:
  JittedOps() : Jit("replay") {}

  /// Gives the step's outputs. Parameters are captured, and the other leaves are the arguments.
  Tensors operator()(const Step& step, const Tensors& leaves);

 private:
  std::vector<uint64_t> captured_;  // the parameters' ids
};

/// Runs steps, and keeps the cells and the parameters that they name.
class Player {
 public:
  explicit Player(bool jit = false) : jit_(jit) {}

  StepResult play(const Step& step);
  /// Plays the steps that name this cell on `cell`. Call it before the first of them.
  void use_cell(const std::string& name, Cell cell);
  /// In the order of their first steps.
  const std::vector<Cell>& cells() const { return cells_; }

 private:
  const Cell& cell_named(const std::string& name);
  Tensor tensor_for(const std::string& cell, const Leaf& leaf);

  bool jit_;
  std::vector<Cell> cells_;
  std::map<std::string, size_t> cell_positions_;
  std::map<std::pair<std::string, std::string>, Tensor> parameters_;  // by cell and name
  std::map<std::string, JittedOps> functions_;                        // by cell and ops
};

}  // namespace topcell::tools
