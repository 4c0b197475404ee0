#include "tools/trace_reader.h"

#include <fmt/core.h>
#include <topcell/error.h>

#include <iostream>

namespace topcell::tools {

TraceReader::TraceReader(const std::string& path) : name_(path == "-" ? "standard input" : path) {
  if (path != "-") file_.emplace(path);
}

std::optional<Step> TraceReader::next() {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::string text;
  while (file_ ? file_->read_line(text) : static_cast<bool>(std::getline(std::cin, text))) {
    ++line_;
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    if (text.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      return parse_step(text);
    } catch (const Error& error) {
      throw Error(fmt::format("{}, line {}: {}", name_, line_, error.what()));
    }
  }
  return std::nullopt;
}

}  // namespace topcell::tools
