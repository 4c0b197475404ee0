#pragma once

// How a cell's life can be followed from outside. Cells and tapes know these two interfaces, and nothing of what is
// done with what they tell.

#include "dynamic/cell/cell_state.h"

namespace topcell {
namespace detail {
class TapeState;
}

/// Follows one tape of a cell. It sees each op after that tape has recorded it.
class StepObserver : public Observer {
 public:
  /// Surrounds the cell's decision on a gradient: it must call `decide` once, and give its result.
  virtual detail::CellState::Selection witness(const Request& request, bool keep,
                                               const std::function<detail::CellState::Selection()>& decide) = 0;
};

/// Is told of each call on a cell before the cell changes.
class CellObserver {
 public:
  using CellPointer = std::shared_ptr<detail::CellState>;

  virtual void on_set_inputs(const CellPointer& cell, const std::vector<Spec>& specs) = 0;
  virtual void on_seal(const CellPointer& cell, SealOptions options) = 0;
  virtual void on_clear(const CellPointer& cell) = 0;
  /// What is to follow a tape that is being opened.
  virtual std::unique_ptr<StepObserver> follow(const detail::TapeState& tape) = 0;

 protected:
  ~CellObserver() = default;
};

/// Null while nothing follows cells. A later layer defines it.
CellObserver* cell_observer();

}  // namespace topcell
