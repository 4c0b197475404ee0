#include <topcell/abstract.h>
#include <topcell/switches.h>

#include <atomic>

#include "runtime/io/environment.h"

namespace topcell {
namespace {

std::atomic<bool>& cache_switch() {
  static std::atomic<bool> enabled = read_switch("TOPCELL_CACHE", "on", true);
  return enabled;
}

std::atomic<bool>& log_switch() {
  static std::atomic<bool> enabled = read_switch("TOPCELL_LOG", "retrace", false);
  return enabled;
}

AutoDynamic auto_dynamic_from_environment() {
  if (read_switch("MS_DEV_AUTO_DYNAMIC_RANK", "on", false)) return AutoDynamic::rank;
  if (read_switch("MS_DEV_AUTO_DYNAMIC_SHAPE", "on", false)) return AutoDynamic::shape;
  return AutoDynamic::off;
}

std::atomic<AutoDynamic>& auto_dynamic_switch() {
  static std::atomic<AutoDynamic> mode = auto_dynamic_from_environment();
  return mode;
}

}  // namespace

bool cache_enabled() { return cache_switch(); }
void set_cache_enabled(bool enabled) { cache_switch() = enabled; }
bool logs_retraces() { return log_switch(); }
void set_logs_retraces(bool enabled) { log_switch() = enabled; }
AutoDynamic auto_dynamic() { return auto_dynamic_switch(); }
void set_auto_dynamic(AutoDynamic mode) { auto_dynamic_switch() = mode; }

std::vector<Ints> auto_dynamic_shapes(std::vector<Ints> shapes) {
  const AutoDynamic mode = auto_dynamic();
  for (Ints& shape : shapes) {
    if (mode == AutoDynamic::rank) shape = unknown_rank;
    if (mode == AutoDynamic::shape && shape != Ints(unknown_rank)) shape = std::vector<int64_t>(shape.size(), unknown);
  }
  return shapes;
}

}  // namespace topcell
