#pragma once

// A recording holds no elements, so its ops run on made-up ones. Whatever they make of those, the tape must get the
// nodes and the sizes that the recorded one had.

#include <deque>
#include <map>

#include "command/trace_line.h"
#include "grad/journal.h"

namespace topcell::command {

/// Shows a recorded primitive to the open tapes, and gives results of the recorded types.
PoolVector<Tensor> play_primitive(const TraceOp& op, op::Inputs inputs);

/// The ops that stand for those which only the recorded program can run. It must outlive the cells that have seen them.
class StandInOps {
 public:
  void begin_step() { sites_used_ = 0; }
  /// Shows a stand-in to the open tapes, of which `journal` is the step's, and gives results of the recorded types.
  PoolVector<Tensor> play(const TraceOp& op, op::Inputs inputs, const Journal& journal);

 private:
  /// What a stand-in's shape rule knows. Each step overwrites its predecessor's, so the nth stand-in of any step has
  /// one address, which is its attribute.
  struct Site {
    const TraceOp* op = nullptr;
    int64_t first_size = 0;  // the position of its results' sizes among the step's
  };

  static void infer(detail::Attributes attributes, const op::ShapedList& inputs, std::span<op::TensorType> types);

  std::map<std::string, detail::Definition> definitions_;
  std::deque<Site> sites_;
  size_t sites_used_ = 0;
};

}  // namespace topcell::command
