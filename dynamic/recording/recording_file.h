#pragma once

#include <map>
#include <mutex>

#include "dynamic/cell/cell_observer.h"
#include "dynamic/recording/json_values.h"
#include "runtime/io/output_file.h"

namespace topcell::recording {

/// The trace that the process writes, with the names that it has given out.
class RecordingFile {
 public:
  using CellPointer = CellObserver::CellPointer;

  /// Guards the file. A step holds it until its cell has decided, so that the lines are in the order of the decisions.
  static std::recursive_mutex& mutex();
  /// Null if none is being written.
  static RecordingFile* current();
  /// Closes the current one.
  static void stop();

  RecordingFile(const std::string& path, int64_t steps) : file_(path), steps_left_(steps) {}

  /// A call on a cell waits here, and is written with the cell's next step.
  void add_call(const CellPointer& cell, Json call) { entry_of(cell).calls.push_back(std::move(call)); }
  size_t waiting_calls(const CellPointer& cell) { return entry_of(cell).calls.size(); }
  /// A name that is the same for the nodes which a cell would take for one op, and for no others.
  const std::string& stand_in_name(const DynamicDetectNodeInfo& node);
  /// Writes a line, with the first `earlier_calls` of the waiting calls and the members of `tape`. The last step, or a
  /// failure, ends the recording and this object.
  void write_step(const CellPointer& cell, size_t earlier_calls, Json tape);

 private:
  struct CellEntry {
    std::string name;
    Json::array_t calls;
  };

  CellEntry& entry_of(const CellPointer& cell);

  OutputFile file_;
  int64_t steps_left_;
  std::map<std::weak_ptr<detail::CellState>, CellEntry, std::owner_less<>> cells_;
  std::map<std::vector<uint64_t>, std::string> stand_ins_;
  std::map<std::string, int> cell_names_;  // how often each was wanted
  std::map<std::string, int> stand_in_names_;
};

Json set_inputs_json(const std::vector<Spec>& specs);

}  // namespace topcell::recording
