#pragma once

/// \file
/// Where the time of a step goes; see docs/profiling.md.

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace topcell {
namespace detail {
class ProfileLog;
}

/// All the calls of one name in one part of a step.
struct ProfileRow {
  /// A part of a step.
  enum class Part : uint8_t {
    forward,
    backward,  ///< The ops that a gradient runs, and as `gradient` the work between them.
    update,    ///< The optimizers' updates.
    cache,     ///< `check`, `build`, `rebuild`, `optimise`, and the `trace` of a jitted function.
  };

  Part part = Part::forward;  ///< Where the calls were made.
  std::string name;           ///< The op's, or the work's.
  int64_t calls = 0;          ///< How many there were.
  double seconds = 0;         ///< Without the calls inside it, which have rows of their own.
};

/// Such as `backward`.
std::string_view name_of(ProfileRow::Part part);

/// For `Profiler`.
struct ProfilerOptions {
  /// Past this many events, the timeline takes only the cache's builds. The rows count everything.
  int64_t max_events = 500'000;
};

/// Times the ops of every thread, until it is stopped or destroyed. `TOPCELL_PROFILE=FILE` does so for a whole run.
class Profiler {
 public:
  /// Starts at once.
  [[nodiscard]] explicit Profiler(ProfilerOptions options = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Ends the timing; what was timed stays.
  void stop();
  /// The dearest comes first.
  std::vector<ProfileRow> rows() const;
  /// Writes the events in the Trace Event format, which Perfetto opens.
  void write_timeline(const std::string& path) const;

 private:
  std::unique_ptr<detail::ProfileLog> log_;
};

/// The rows as a table, and the total of each part.
std::ostream& operator<<(std::ostream& out, const Profiler& profiler);

}  // namespace topcell
