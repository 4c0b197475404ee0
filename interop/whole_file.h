#pragma once

// Files that are written whole or not at all.

#include "interop/bytes.h"

namespace topcell::formats {

/// Lets `write` fill a new file, syncs that and puts it in the place of `path`. So after any failure, or a crash,
/// `path` is either as it was or complete. Links stay. The new file has the old one's owner and mode.
void replace_file(const std::string& path, const std::function<void(std::FILE*)>& write);
/// The same, with the bytes that `write` gives to its sink.
void write_file(const std::string& path, const std::function<void(const ByteSink&)>& write);

}  // namespace topcell::formats
