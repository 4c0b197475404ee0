#pragma once

#include <topcell/tape.h>

#include "dynamic/cell/cell_observer.h"

namespace topcell::detail {

/// What a `Tape` holds: its journal, and the cell that it is a step of.
class TapeState final : public Journal, public Pooled {
 public:
  TapeState(std::shared_ptr<CellState> cell, const Tensors& arguments);
  ~TapeState() override { finish(); }

  /// Notes that these tensors have met another cell's declaration.
  void declare(Specs specs, const Tensors& arguments);
  /// `watch`, for what ops read when they are given `tensor`.
  void watch_as_read(const Tensor& tensor);
  Gradients gradient(const Tensors& outputs, const Tensors& wrt, const GradientOptions& options);
  /// Stops recording.
  void finish() noexcept;
  /// Null for a tape without one.
  const std::shared_ptr<CellState>& cell() const { return cell_; }
  std::span<const Declaration> declarations() const { return declarations_; }
  /// How many of its ops the cell had prepared. It is known once the recording has stopped.
  int64_t prepared_count() const { return prepared_count_; }
  Outcome outcome() const { return outcome_; }
  /// For a replay: the step has been counted already, under this outcome.
  void continue_step(Outcome counted) { counted_ = counted; }

 private:
  CellState::Query query_for(const Request& request) {
    return {*this, request, declarations_, counted_ != Outcome::none};
  }
  /// Asks the cell for the gradient graph.
  CellState::Selection select(const Request& request, bool keep);
  Request request_for(const Tensors& outputs, const Tensors& wrt, const Tensors& seeds);
  void require_no_early_view(const Request& request, const Tensors& wrt) const;
  const Tensor& variable_for(const Tensor& source) const;
  PoolVector<Tensor> run_differentiable(const Request& request, std::span<Tensor> seeds);
  PoolVector<Tensor> run_plain(const Request& request, std::span<Tensor> seeds, bool keep);

  std::shared_ptr<CellState> cell_;
  std::unique_ptr<StepObserver> observer_;
  std::unique_ptr<PreparedOps> prepared_ops_;  // borrowed from the cell until the recording stops
  PoolVector<Declaration> declarations_;
  std::map<uint64_t, Tensor> replacements_;  // by the original's id, under the substitutions around this tape
  int64_t prepared_count_ = 0;
  Outcome outcome_ = Outcome::none;
  Outcome counted_ = Outcome::none;
  bool spent_ = false;
  bool differentiating_ = false;
};

/// Widens the steps of the tapes that are recording, by specs that these tensors have met.
void declare_to_open_tapes(const Specs& specs, const Tensors& arguments);

}  // namespace topcell::detail
