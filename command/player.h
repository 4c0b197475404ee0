#pragma once

#include <topcell/jit.h>

#include <map>
#include <set>

#include "command/evaluator.h"

namespace topcell::command {

/// What a step gave. Its outputs may be views of parameters, which the cell's next step overwrites.
struct StepResult {
  Tensors outputs;
  Tensors gradients;
  Outcome outcome = Outcome::none;
  /// It ran on made-up elements, and so has no outputs or gradients.
  bool is_made_up = false;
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
  Tensors operator()(const TraceLine& step, const Tensors& leaves, StandInOps& stand_ins);

 private:
  std::vector<uint64_t> captured_;  // the parameters' ids
};

/// Runs steps, and keeps the cells and the parameters that they name.
class Player {
 public:
  /// How the steps of version 1 are run: as `replay` does without a flag, or with the one of that name.
  enum class Way : uint8_t { plain, jit, vmap, forward };

  explicit Player(Way way = Way::plain) : way_(way) {}

  /// `inspect` sees the journal of a step that gave a gradient.
  StepResult play(const TraceLine& step, const std::function<void(const Journal&)>& inspect = {});
  /// Plays the steps that name this cell on `cell`, whatever a recording says of its options, its declared inputs and
  /// the switches. Call it before the first of them.
  void use_cell(const std::string& name, Cell cell);
  /// In the order of their first steps.
  const std::vector<Cell>& cells() const { return cells_; }
  /// The cell that plays this step.
  Cell& cell_of(const TraceLine& step);

 private:
  Tensor tensor_for(const std::string& cell, const Leaf& leaf);

  Way way_;
  StandInOps stand_ins_;                // it outlives the cells, whose paths point to its ops
  std::map<int64_t, Outcome> counted_;  // for each recorded tape that gives several gradients
  std::vector<Cell> cells_;
  std::set<std::string> given_cells_;
  std::map<std::string, size_t> cell_positions_;
  std::map<std::pair<std::string, std::string>, Tensor> parameters_;  // by cell and name
  std::map<std::string, JittedOps> functions_;                        // by cell and ops
};

}  // namespace topcell::command
