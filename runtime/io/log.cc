#include "runtime/io/log.h"

#include <topcell/log.h>
#include <topcell/op/call.h>

#include <atomic>
#include <cstdio>
#include <memory>

namespace topcell {
namespace {

// Never destroyed, since a global's destructor may still run a step.
std::atomic<std::shared_ptr<const LogSink>>& log_sink() {
  static auto& sink = *new std::atomic<std::shared_ptr<const LogSink>>;
  return sink;
}

}  // namespace

void set_log_sink(LogSink sink) { log_sink() = sink ? std::make_shared<const LogSink>(std::move(sink)) : nullptr; }

void log_line(const std::string& line) {
  if (const auto sink = log_sink().load()) {
    const op::Call::Suspension suspension;
    (*sink)(line);
  } else {
    std::fputs((line + '\n').c_str(), stderr);
  }
}

}  // namespace topcell
