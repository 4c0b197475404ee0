#pragma once

#include "tests/fuzz/support/fuzzer.h"

namespace topcell::fuzz {

/// Small files of each dtype, as the library writes them under a name with this extension.
std::vector<std::string> written_files(const std::string& extension);
/// Reads `bytes` as a tensor file. What it holds must come back the same from a file with this extension.
void read_and_write_back(const std::string& bytes, const std::string& extension);

}  // namespace topcell::fuzz
