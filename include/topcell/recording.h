#pragma once

/// \file
/// Traces of a running program; see docs/traces.md.

#include <cstdint>
#include <string>

namespace topcell {

/// For `start_recording`.
struct RecordingOptions {
  /// The recording ends after this many gradients.
  int64_t steps = 1000;
};

/// From now on, writes the steps of every cell to a trace, for `topcell replay` and `topcell report`. It holds their
/// ops and shapes, and no weights or batches. `TOPCELL_TRACE=FILE` and `TOPCELL_TRACE_STEPS=N` do so from the start.
void start_recording(const std::string& path, RecordingOptions options = {});
/// Ends the recording, and closes its file.
void stop_recording();

}  // namespace topcell
