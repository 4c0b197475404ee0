/// \file
/// Profiles and traces for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_PROFILES_H
#define TOPCELL_C_PROFILES_H

#include <topcell/c/arguments.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Times the ops of every thread, until it is stopped or released.
typedef struct topcell_profiler topcell_profiler;

/// Starts at once. The only option is `max_events`, past which the timeline takes only the cache's builds.
topcell_status topcell_profiler_start(const topcell_argument* options, size_t option_count, topcell_profiler** result);
/// Stops it, and frees it.
void topcell_profiler_release(topcell_profiler* profiler);
/// Ends the timing; what was timed stays.
topcell_status topcell_profiler_stop(topcell_profiler* profiler);
/// Its rows as a JSON array, the dearest first.
topcell_status topcell_profiler_rows(topcell_profiler* profiler, char** result);
/// The rows as a table, and the total of each part.
topcell_status topcell_profiler_text(topcell_profiler* profiler, char** result);
/// Writes the events in the Trace Event format, which Perfetto opens.
topcell_status topcell_profiler_write_timeline(topcell_profiler* profiler, const char* path);

/// Writes the next `steps` steps of every cell to a trace, for `topcell replay` and `topcell report`.
topcell_status topcell_start_recording(const char* path, int64_t steps);
/// Ends the recording, and closes its file.
topcell_status topcell_stop_recording(void);

#ifdef __cplusplus
}
#endif

#endif
