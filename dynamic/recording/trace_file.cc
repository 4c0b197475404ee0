#include "dynamic/recording/trace_file.h"

#include <fmt/format.h>
#include <topcell/recording.h>
#include <topcell/switches.h>

#include <charconv>
#include <cstdlib>

#include <pthread.h>
#include "runtime/attributes.h"
#include "runtime/json_string.h"

namespace topcell {
namespace detail {
namespace {

constexpr int trace_version = 2;

void leave_trace_to_parent();

/// Holds the process's trace, and starts as the environment says.
class TraceSwitch {
 public:
  TraceSwitch() {
    const char* path = std::getenv("TOPCELL_TRACE");
    if (path && *path) {
      const int64_t steps = steps_wanted();
      start(path_of_this_process(path), steps);
    } else {
      stop();
    }
    pthread_atfork(nullptr, nullptr, leave_trace_to_parent);
  }
  ~TraceSwitch() { may_write_trace = false; }

  void start(const std::string& path, int64_t steps) {
    stop();
    file = std::make_unique<TraceFile>(path, steps);
    may_write_trace = true;
  }
  void stop() {
    may_write_trace = false;
    file.reset();
  }

  std::unique_ptr<TraceFile> file;

 private:
  static int64_t steps_wanted() {
    const char* value = std::getenv("TOPCELL_TRACE_STEPS");
    if (!value || !*value) return RecordingOptions().steps;
    const std::string_view text = value;
    int64_t steps = 0;
    if (std::from_chars(text.begin(), text.end(), steps).ptr != text.end() || steps < 1) {
      throw Error(fmt::format("TOPCELL_TRACE_STEPS must be a count from 1, not '{}'", text));
    }
    return steps;
  }
};

TraceSwitch& trace_switch() {
  static TraceSwitch state;
  return state;
}

/// In a forked child. Another thread may have been writing a line, so the file is not flushed and the lock is made
/// anew.
void leave_trace_to_parent() {
  may_write_trace = false;
  std::ignore = trace_switch().file.release();
  std::construct_at(&TraceFile::mutex());
}

/// `name`, or else `name#2` and so on, as a JSON string.
std::string unused_name(const std::string& name, std::map<std::string, int>& used) {
  std::string quoted = json_string(name);
  int& uses = used[quoted];
  if (++uses == 1) return quoted;
  while (!used.try_emplace(quoted = json_string(fmt::format("{}#{}", name, uses)), 1).second) ++uses;
  return quoted;
}

std::string set_inputs_json(const std::vector<Spec>& specs) {
  return fmt::format(R"({{"call":"set_inputs","specs":{}}})", specs_json(specs));
}

/// The members that say what is not as by default.
std::string settings_json(const CellOptions& options) {
  std::string members;
  if (!options.cache || !options.unknown_shapes || options.budget != CellOptions().budget) {
    members = fmt::format(R"("options":{{"cache":{},"unknown_shapes":{},"budget":{}}},)", options.cache,
                          options.unknown_shapes, options.budget);
  }
  if (const bool caches = cache_enabled() && !checks_finite(); !caches || auto_dynamic() != AutoDynamic::off) {
    members += fmt::format(R"("switches":{{"cache":{},"auto_dynamic":"{}"}},)", caches,
                           std::array{"off", "shape", "rank"}.at(static_cast<size_t>(auto_dynamic())));
  }
  return members;
}

}  // namespace

constinit std::atomic<bool> may_write_trace{true};

std::string specs_json(const std::vector<Spec>& specs) {
  std::vector<std::string> all;
  all.reserve(specs.size());
  for (const Spec& spec : specs) {
    std::vector<std::string> dims;
    for (const auto& [size, symbol, rules] : spec.dims()) {
      dims.push_back(symbol.empty()
                         ? fmt::to_string(size)
                         : fmt::format(R"({{"symbol":{},"min":{},"max":{},"divisor":{},"remainder":{}}})",
                                       json_string(symbol), rules.min, rules.max, rules.divisor, rules.remainder));
    }
    all.push_back(fmt::format(R"({{"dtype":"{}","shape":[{}]}})", name_of(spec.dtype()), fmt::join(dims, ",")));
  }
  return fmt::format("[{}]", fmt::join(all, ","));
}

std::recursive_mutex& TraceFile::mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

TraceFile* TraceFile::current() { return may_write_trace ? trace_switch().file.get() : nullptr; }

TraceFile::CellEntry& TraceFile::entry_of(const CellPointer& cell) {
  const auto [found, is_new] = cells_.try_emplace(cell);
  if (is_new) {
    found->second.name = unused_name(cell->name(), cell_names_);
    if (const Specs specs = cell->specs()) found->second.calls.push_back(set_inputs_json(*specs));
  }
  return found->second;
}

void TraceFile::note(const CellPointer& cell, const std::function<std::string()>& call) {
  if (!may_write_trace) return;
  const std::lock_guard lock(mutex());
  if (TraceFile* file = current()) file->entry_of(cell).calls.push_back(call());
}

void TraceFile::note_set_inputs(const CellPointer& cell, const std::vector<Spec>& specs) {
  note(cell, [&] { return set_inputs_json(specs); });
}

void TraceFile::note_seal(const CellPointer& cell, SealOptions options) {
  note(cell, [&] { return fmt::format(R"({{"call":"seal","throw_on_miss":{}}})", options.throw_on_miss); });
}

void TraceFile::note_clear(const CellPointer& cell) {
  note(cell, [] { return R"({"call":"clear"})"; });
}

const std::string& TraceFile::stand_in_name(const DynamicDetectNodeInfo& node) {
  const detail::Primitive op = node.primitive();
  std::vector<uint64_t> key(op.attributes, op.attributes + op.definition->attribute_words);
  key.push_back(reinterpret_cast<uintptr_t>(op.definition));
  for (int i = 0; i < node.input_count(); ++i) {
    if (op.definition->signature.of(i) == op::Dependence::value) key.push_back(node.input(i).length);
  }
  std::string& name = stand_ins_[key];
  if (!name.empty()) return name;
  const std::string attributes = attribute_text(op);
  return name = unused_name(op.definition->name + (attributes.empty() ? "" : "(" + attributes + ")"), stand_in_names_);
}

void TraceFile::write_step(const CellPointer& cell, size_t earlier_calls, std::string_view members) {
  auto& [name, calls] = entry_of(cell);
  const auto earlier = std::span(calls).first(std::min(earlier_calls, calls.size()));
  const std::string before = earlier.empty() ? "" : fmt::format(R"("before":[{}],)", fmt::join(earlier, ","));
  calls.erase(calls.begin(), calls.begin() + std::ssize(earlier));
  try {
    file_.write(fmt::format("{{\"version\":{},\"cell\":{},{}{}{}}}\n", trace_version, name,
                            settings_json(cell->options()), before, members));
    file_.flush();
  } catch (const Error&) {
    trace_switch().stop();
    throw;
  }
  if (--steps_left_ == 0) trace_switch().stop();
}

}  // namespace detail

void start_recording(const std::string& path, RecordingOptions options) {
  const op::Call call("start_recording", Location{}, path);
  if (options.steps < 1) op::fail("steps must be at least 1, but is {}", options.steps);
  const std::lock_guard lock(detail::TraceFile::mutex());
  detail::trace_switch().start(path, options.steps);
}

void stop_recording() {
  const std::lock_guard lock(detail::TraceFile::mutex());
  detail::trace_switch().stop();
}

}  // namespace topcell
