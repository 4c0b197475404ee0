#pragma once

#include <deque>
#include <map>

#include "dynamic/tape_state.h"
#include "tools/trace.h"

namespace topcell::tools {

/// Makes the calls on a cell that came before a recorded step, and sets the step's switches for a scope.
class RecordedSettings {
 public:
  /// With `keeps_policy`, the cell's declared inputs and the switches stay as they are.
  RecordedSettings(const Recording& recording, Cell& cell, bool keeps_policy);
  RecordedSettings(const RecordedSettings&) = delete;
  RecordedSettings& operator=(const RecordedSettings&) = delete;
  ~RecordedSettings();

 private:
  Recording::Switches before_{cache_enabled(), auto_dynamic()};
};

/// Gives a tape the path and the sizes that a recorded one had, whatever the ops make of the made-up elements.
class RecordingPlayer {
 public:
  Outcome play(const Step& step, const Recording& recording, detail::TapeState& tape, const Tensors& leaves);

 private:
  /// What a stand-in's shape rule knows. Each step overwrites its predecessor's, so the nth stand-in of any step has
  /// one address, which is its attribute.
  struct StandInSite {
    const RecordedOp* op = nullptr;
    int64_t first_size = 0;  // the place of its results' sizes among the step's
  };

  static void infer_stand_in(detail::Attributes attributes, const op::ShapedList& inputs,
                             std::span<op::TensorType> types);
  PoolVector<Tensor> add_stand_in(const RecordedOp& op, bool differentiable, op::Inputs inputs,
                                  detail::TapeState& tape);

  std::map<std::string, detail::Definition> stand_ins_;
  std::deque<StandInSite> sites_;
  size_t sites_used_ = 0;
  std::map<int64_t, Outcome> counted_;  // by tape
};

}  // namespace topcell::tools
