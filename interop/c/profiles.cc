#include <topcell/profiler.h>
#include <topcell/recording.h>

#include "interop/c/json.h"

using namespace topcell;
using namespace topcell::detail::c;

struct topcell_profiler : Profiler {
  using Profiler::Profiler;
};

topcell_status topcell_profiler_start(const topcell_argument* options, size_t option_count, topcell_profiler** result) {
  return guarded([&] {
    checked(result, "result");
    ProfilerOptions chosen;
    read_options("profiler", "max_events", options, option_count, {&chosen.max_events});
    *result = new topcell_profiler(chosen);
  });
}

void topcell_profiler_release(topcell_profiler* profiler) { delete profiler; }

topcell_status topcell_profiler_stop(topcell_profiler* profiler) {
  return guarded([&] { checked(profiler, "profiler")->stop(); });
}

topcell_status topcell_profiler_rows(topcell_profiler* profiler, char** result) {
  return guarded([&] {
    auto rows = nlohmann::json::array();
    for (const auto& [part, name, calls, seconds] : checked(profiler, "profiler")->rows()) {
      rows.push_back({{"part", name_of(part)}, {"name", name}, {"calls", calls}, {"seconds", seconds}});
    }
    give_json(rows, result);
  });
}

topcell_status topcell_profiler_text(topcell_profiler* profiler, char** result) {
  return guarded([&] { give_text(printed(*checked(profiler, "profiler")), result); });
}

topcell_status topcell_profiler_write_timeline(topcell_profiler* profiler, const char* path) {
  return guarded([&] { checked(profiler, "profiler")->write_timeline(checked(path, "path")); });
}

topcell_status topcell_start_recording(const char* path, int64_t steps) {
  return guarded([&] { start_recording(checked(path, "path"), {steps}); });
}

topcell_status topcell_stop_recording() { return guarded(stop_recording); }
