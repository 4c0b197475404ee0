#pragma once

// For errors about what a file holds.

#include <topcell/error.h>

#include <string>
#include <string_view>

namespace topcell::detail {

/// As much of a file's text as a message should show. It is cut between two characters.
inline std::string excerpt(std::string_view text) {
  size_t length = 200;
  if (text.size() <= length) return std::string(text);
  while (length > 0 && (text[length] & 0xc0) == 0x80) --length;
  return std::string(text.substr(0, length)) + "...";
}

/// Throws `error` again, with `context` before its message. It keeps its kind, and a shortage of memory stays one.
[[noreturn]] inline void rethrow_at(std::string_view context, const Error& error) {
  const std::string message = std::string(context) + ": " + error.what();
  if (dynamic_cast<const OutOfMemory*>(&error)) throw OutOfMemory(message);
  throw Error(message, error.kind());
}

}  // namespace topcell::detail
