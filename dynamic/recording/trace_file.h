#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "dynamic/cell_state.h"
#include "runtime/output_file.h"

namespace topcell::detail {

/// False once it is known that no trace is being written.
extern constinit std::atomic<bool> may_write_trace;

/// The trace that the process writes. `docs/traces.md` has the format.
class TraceFile {
 public:
  using CellPointer = std::shared_ptr<CellState>;

  /// Guards the file. A step holds it until its cell has decided, so that the lines are in the order of the decisions.
  static std::recursive_mutex& mutex();
  /// Null if none is being written.
  static TraceFile* current();

  TraceFile(const std::string& path, int64_t steps) : file_(path), steps_left_(steps) {}

  /// These are written with the cell's next step. Call them before the cell changes.
  static void note_set_inputs(const CellPointer& cell, const std::vector<Spec>& specs);
  static void note_seal(const CellPointer& cell, SealOptions options);
  static void note_clear(const CellPointer& cell);

  /// A JSON string that is the same for the nodes which a cell would take for one op, and for no others.
  const std::string& stand_in_name(const DynamicDetectNodeInfo& node);
  size_t waiting_calls(const CellPointer& cell) { return entry_of(cell).calls.size(); }
  /// `members` are those that describe the tape. The last step, or a failure, ends the recording and this object.
  void write_step(const CellPointer& cell, size_t earlier_calls, std::string_view members);

 private:
  struct CellEntry {
    std::string name;
    std::vector<std::string> calls;
  };

  static void note(const CellPointer& cell, const std::function<std::string()>& call);
  CellEntry& entry_of(const CellPointer& cell);

  OutputFile file_;
  int64_t steps_left_;
  std::map<std::weak_ptr<CellState>, CellEntry, std::owner_less<>> cells_;
  std::map<std::vector<uint64_t>, std::string> stand_ins_;
  std::map<std::string, int> cell_names_;  // how often each was wanted
  std::map<std::string, int> stand_in_names_;
};

std::string specs_json(const std::vector<Spec>& specs);

}  // namespace topcell::detail
