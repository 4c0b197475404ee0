#pragma once

// The subcommands of `topcell`. Each reports a failure by throwing.

#include <string>

namespace topcell::tools {

/// Prints the version, the instruction set in use and the thread count.
void info();

struct ReplayOptions {
  /// A path, or `-` for standard input.
  std::string trace;
  /// Answers in JSON, in place of the table.
  bool results = false;
  /// Compares the caching policies on the whole trace, in place of the table.
  bool compare = false;
};

/// Runs the steps of a trace, up to its first malformed line.
void replay(const ReplayOptions& options);

}  // namespace topcell::tools
