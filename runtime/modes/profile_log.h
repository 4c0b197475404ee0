#pragma once

#include <topcell/profiler.h>
#include <topcell/tensor.h>

#include <deque>
#include <map>
#include <set>

#include "runtime/io/output_file.h"

namespace topcell::detail {

/// A span that has ended. Times are in nanoseconds.
struct ProfileEvent {
  ProfileRow::Part part;
  int thread;
  const char* name;
  const char* subject;
  Location at;
  int64_t start;
  int64_t duration;
};

/// What one profiler has seen. It does no locking.
class ProfileLog {
 public:
  ProfileLog(ProfilerOptions options, int64_t start) : options_(options), start_(start) {}

  /// Ignores a span that began before the log did.
  void add(const ProfileEvent& event, int64_t own_time) noexcept;
  std::vector<ProfileRow> rows() const;
  void write_timeline(OutputFile& file) const;

  ProfileLog* next_running = nullptr;

 private:
  /// A lasting copy, since a cell or a plug-in may take its names with it.
  const char* kept(std::string_view text);

  ProfilerOptions options_;
  int64_t start_;
  std::set<std::string, std::less<>> texts_;
  std::map<std::pair<ProfileRow::Part, const char*>, ProfileRow> rows_;
  std::deque<ProfileEvent> events_;
  int64_t omitted_ = 0;
};

std::string profile_table(const std::vector<ProfileRow>& rows);

}  // namespace topcell::detail
