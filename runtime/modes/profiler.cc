#include <pthread.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "runtime/modes/observer.h"
#include "runtime/modes/profile_log.h"
#include "runtime/modes/profile_span.h"

namespace topcell {
namespace {

using detail::ProfileLog;

constinit std::mutex profile_mutex;  // guards the list and every log
constinit ProfileLog* running_logs = nullptr;
constinit std::atomic<int> profiled_threads{0};
constinit thread_local int profiled_thread = 0;

// The file of `TOPCELL_PROFILE` is the parent's, whether or not it has been opened yet.
constinit bool is_forked_child = false;
[[maybe_unused]] const int child_marker = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

int64_t nanoseconds_now() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

void set_running(ProfileLog& log, bool runs) {
  const std::lock_guard lock(profile_mutex);
  ProfileLog** link = &running_logs;
  while (*link && *link != &log) link = &(*link)->next_running;
  if (runs) {
    *link = &log;
  } else if (*link) {
    *link = log.next_running;
  }
  may_profile = running_logs != nullptr;
}

/// What `TOPCELL_PROFILE` asks for. The file is tried at once, so that a wrong path does not cost a run.
class WholeRunProfile {
 public:
  explicit WholeRunProfile(const char* path) {
    if (path && *path && !is_forked_child) file_.emplace(path_of_this_process(path));
    set_running(log_, file_.has_value());
  }
  ~WholeRunProfile() {
    set_running(log_, false);
    if (!file_ || is_forked_child) return;
    try {
      std::fputs(detail::profile_table(log_.rows()).c_str(), stderr);
      log_.write_timeline(*file_);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "TOPCELL_PROFILE: %s\n", error.what());
    }
  }

 private:
  std::optional<OutputFile> file_;
  ProfileLog log_{{}, nanoseconds_now()};
};

void read_profile_switch() { static WholeRunProfile profile(std::getenv("TOPCELL_PROFILE")); }

}  // namespace

constinit std::atomic<bool> may_profile{true};

void ProfileSpan::begin(Part part, const char* name, const char* subject) {
  read_profile_switch();
  if (!may_profile || thread_state.tracer) return;
  outer_ = std::exchange(thread_state.profile_span, this);
  part_ = part == Part::forward && outer_ ? outer_->part_ : part;
  name_ = name;
  subject_ = subject;
  inner_time_ = 0;
  start_ = nanoseconds_now();
}

void ProfileSpan::end() noexcept {
  const int64_t duration = nanoseconds_now() - start_;
  if (profiled_thread == 0) profiled_thread = ++profiled_threads;
  const op::Call* call = op::Call::outermost();
  const char* subject = subject_;
  if (!subject) subject = call ? call->name() : "";
  const detail::ProfileEvent event{part_,  profiled_thread, name_, subject, call ? call->location() : Location{},
                                   start_, duration};
  {
    const std::lock_guard lock(profile_mutex);
    for (ProfileLog* log = running_logs; log; log = log->next_running) log->add(event, duration - inner_time_);
  }
  thread_state.profile_span = outer_;
  // The clock is read again, so that the time spent on logging does not count as the outer span's own.
  if (outer_) outer_->inner_time_ += nanoseconds_now() - start_;
}

Profiler::Profiler(ProfilerOptions options) : log_(std::make_unique<ProfileLog>(options, nanoseconds_now())) {
  read_profile_switch();
  set_running(*log_, true);
}

Profiler::~Profiler() { stop(); }

void Profiler::stop() { set_running(*log_, false); }

std::vector<ProfileRow> Profiler::rows() const {
  const std::lock_guard lock(profile_mutex);
  return log_->rows();
}

void Profiler::write_timeline(const std::string& path) const {
  OutputFile file(path);
  const std::lock_guard lock(profile_mutex);
  log_->write_timeline(file);
}

std::ostream& operator<<(std::ostream& out, const Profiler& profiler) {
  return out << detail::profile_table(profiler.rows());
}

}  // namespace topcell
