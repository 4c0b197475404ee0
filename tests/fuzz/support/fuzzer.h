#pragma once

// What the fuzzers of the parsers share. A finding is a crash, a failed `require`, an exception that is no `Error`, a
// hang or a huge allocation.

#include <functional>
#include <string>
#include <vector>

namespace topcell::fuzz {

// Each fuzzer defines these two.

/// Well-formed inputs to start from. They are written to the first folder on the command line.
std::vector<std::string> seeds();
/// May throw an `Error`.
void feed(const std::string& input);

/// Whether `action` ends without an `Error`.
bool succeeds(const std::function<void()>& action);
/// Aborts unless `claim` holds.
void require(bool holds, const std::string& claim);

/// Of a file in a folder of this process's own.
std::string scratch_path(const std::string& name);
/// Gives the path. It is gzipped if the name ends in `.gz`.
std::string write_scratch(const std::string& name, const std::string& bytes);
std::string read_scratch(const std::string& name);

}  // namespace topcell::fuzz
