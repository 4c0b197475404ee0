#pragma once

// Two interfaces through which the recorder follows cells and their tapes, so that neither depends on the recorder.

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
  /// Makes the observer for a tape that is being opened.
  virtual std::unique_ptr<StepObserver> follow(const detail::TapeState& tape) = 0;

 protected:
  ~CellObserver() = default;
};

/// Null while nothing follows cells. A later layer defines it.
CellObserver* cell_observer();

}  // namespace topcell
