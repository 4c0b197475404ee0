// Starts and stops the process's recording, and observes the cells while it runs.

#include <pthread.h>
#include <topcell/recording.h>

#include <charconv>
#include <cstdlib>

#include "dynamic/recording/recording_file.h"
#include "dynamic/recording/step_recorder.h"

namespace topcell {
namespace recording {
namespace {

/// False once it is known that nothing is being recorded, so that a tape asks nothing more.
constinit std::atomic<bool> may_record{true};

int64_t steps_wanted() {
  const char* value = std::getenv("TOPCELL_TRACE_STEPS");
  if (!value || !*value) return RecordingOptions().steps;
  const std::string_view text = value;
  int64_t steps = 0;
  if (std::from_chars(text.begin(), text.end(), steps).ptr != text.end() || steps < 1) {
    throw Error("TOPCELL_TRACE_STEPS must be a count from 1, not '" + std::string(text) + "'");
  }
  return steps;
}

class Recorder final : public CellObserver {
 public:
  /// At its first use, it starts if the environment says so.
  static Recorder& instance() {
    static Recorder recorder;
    return recorder;
  }

  void start(const std::string& path, int64_t steps) {
    stop();
    file_ = std::make_unique<RecordingFile>(path, steps);
    may_record = true;
  }
  void stop() {
    may_record = false;
    file_.reset();
  }
  RecordingFile* file() const { return file_.get(); }

  void on_set_inputs(const CellPointer& cell, const std::vector<Spec>& specs) override {
    add_call(cell, set_inputs_json(specs));
  }
  void on_seal(const CellPointer& cell, SealOptions options) override {
    add_call(cell, {{"call", "seal"}, {"throw_on_miss", options.throw_on_miss}});
  }
  void on_clear(const CellPointer& cell) override { add_call(cell, {{"call", "clear"}}); }
  std::unique_ptr<StepObserver> follow(const detail::TapeState& tape) override { return step_recorder_for(tape); }

 private:
  Recorder() {
    if (const char* path = std::getenv("TOPCELL_TRACE"); path && *path) {
      const int64_t steps = steps_wanted();
      start(path_of_this_process(path), steps);
    } else {
      stop();
    }
    pthread_atfork(nullptr, nullptr, leave_file_to_parent);
  }
  ~Recorder() { may_record = false; }

  /// In a forked child. Another thread may have been writing a line, so the file is not flushed and the lock is made
  /// anew.
  static void leave_file_to_parent() {
    may_record = false;
    std::ignore = instance().file_.release();
    std::construct_at(&RecordingFile::mutex());
  }

  void add_call(const CellPointer& cell, Json call) {
    const std::lock_guard lock(RecordingFile::mutex());
    if (file_) file_->add_call(cell, std::move(call));
  }

  std::unique_ptr<RecordingFile> file_;
};

}  // namespace

std::recursive_mutex& RecordingFile::mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

RecordingFile* RecordingFile::current() { return may_record ? Recorder::instance().file() : nullptr; }

void RecordingFile::stop() { Recorder::instance().stop(); }

}  // namespace recording

CellObserver* cell_observer() {
  if (!recording::may_record.load(std::memory_order_relaxed)) return nullptr;
  const std::lock_guard lock(recording::RecordingFile::mutex());
  return recording::RecordingFile::current() ? &recording::Recorder::instance() : nullptr;
}

void start_recording(const std::string& path, RecordingOptions options) {
  const op::Call call("start_recording", Location{}, path);
  if (options.steps < 1) op::fail("steps must be at least 1, but is {}", options.steps);
  const std::lock_guard lock(recording::RecordingFile::mutex());
  recording::Recorder::instance().start(path, options.steps);
}

void stop_recording() {
  const std::lock_guard lock(recording::RecordingFile::mutex());
  recording::RecordingFile::stop();
}

}  // namespace topcell
