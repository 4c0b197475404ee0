#pragma once

/// \file
/// Where the log goes.

#include <functional>
#include <string_view>

namespace topcell {

/// Gets one line, without its newline, on the thread that had something to say. Several threads may call it at once.
using LogSink = std::function<void(std::string_view line)>;

/// Sends the log to `sink`, or to standard error if that is empty. Nothing is logged until `TOPCELL_LOG` or
/// `set_logs_retraces` asks for it.
void set_log_sink(LogSink sink);

}  // namespace topcell
