#pragma once

#include <topcell/tape.h>

#include "dynamic/cell_state.h"

namespace topcell::detail {

/// What a `Tape` holds: its record, and its place in a cell.
class TapeState : public Record, public Pooled {
 public:
  TapeState(std::shared_ptr<CellState> cell, const Tensors& arguments);

  /// Notes that these tensors have met another cell's declaration.
  void declare(Specs specs, const Tensors& arguments);
  /// `watch`, for what ops read when they are given `tensor`.
  void watch_as_read(const Tensor& tensor);
  Gradients gradient(const Tensors& outputs, const Tensors& wrt, const GradientOptions& options);
  Outcome outcome() const { return outcome_; }
  /// For a replay: the step has been counted already, under this outcome.
  void continue_step(Outcome counted) { counted_ = counted; }

 protected:
  /// Asks the cell for the gradient graph.
  virtual CellState::Selection select(const Request& request, bool keep);

  std::shared_ptr<CellState> cell_;
  PoolVector<Declaration> declarations_;

 private:
  Request request_for(const Tensors& outputs, const Tensors& wrt, const Tensors& seeds);
  void require_no_early_view(const Request& request, const Tensors& wrt) const;
  const Tensor& variable_for(const Tensor& source) const;
  PoolVector<Tensor> run_recorded(const Request& request, std::span<const Tensor> seeds);
  PoolVector<Tensor> run_unrecorded(const Request& request, std::span<const Tensor> seeds, bool keep);

  std::map<uint64_t, Tensor> replacements_;  // by the original's id, under the substitutions around this tape
  Outcome outcome_ = Outcome::none;
  Outcome counted_ = Outcome::none;
  bool spent_ = false;
  bool differentiating_ = false;
};

}  // namespace topcell::detail
