#include "command/trace_reader.h"

#include <fmt/core.h>
#include <topcell/error.h>

#include <topcell/detail/messages.h>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include "runtime/io/limits.h"

namespace topcell::command {

TraceReader::TraceReader(const std::string& path) : name_(path == "-" ? "standard input" : path) {
  if (path != "-") file_.emplace(path);
  for (const char* variable : {"TOPCELL_TRACE", "TOPCELL_PROFILE"}) {
    if (const char* written = std::getenv(variable)) refuse_to_overwrite(written, variable);
  }
}

void TraceReader::refuse_to_overwrite(const std::string& path, std::string_view writer) const {
  std::error_code absent;
  if (std::filesystem::equivalent(file_ ? name_ : "/dev/stdin", path, absent)) {
    throw Error(fmt::format("{} would overwrite the trace that is being read, {}", writer, path));
  }
}

bool TraceReader::read_line(std::string& text) {
  for (text.clear(); text.size() <= limits::trace_line_bytes;) {
    const int byte = file_ ? file_->read_byte() : std::cin.rdbuf()->sbumpc();
    if (byte == '\n' || byte == EOF) return byte != EOF || !text.empty();
    text += static_cast<char>(byte);
  }
  throw Error(fmt::format("{}, line {}: has more than {} bytes, which is the limit", name_, line_ + 1,
                          limits::trace_line_bytes));
}

std::optional<TraceLine> TraceReader::next() {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::string text;
  while (read_line(text)) {
    ++line_;
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
      throw Error(name_ + ": is UTF-16 or UTF-32; save it as UTF-8");
    }
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    if (text.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      return parse_line(text);
    } catch (const Error& error) {
      detail::rethrow_at(fmt::format("{}, line {}", name_, line_), error);
    }
  }
  return std::nullopt;
}

}  // namespace topcell::command
