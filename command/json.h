#pragma once

// The JSON of one line of a trace, parsed in time that is linear in its length.

#include <fmt/core.h>
#include <topcell/error.h>

#include <nlohmann/json.hpp>

#include <topcell/detail/messages.h>
#include "runtime/io/limits.h"

namespace topcell::command {

/// An object's members as they were written. The parser adds each by `[]`, which here looks for no earlier one.
template <class Key, class Value, class... Rest>
struct MemberList : nlohmann::ordered_map<Key, Value, Rest...> {
  using nlohmann::ordered_map<Key, Value, Rest...>::ordered_map;

  Value& operator[](const Key& key) { return this->emplace_back(key, nullptr).second; }
};

using Json = nlohmann::basic_json<MemberList>;

/// Copying a value recurses. The parser's own callback could count too, but with one it takes quadratic time.
inline void require_within_limits(std::string_view line) {
  int64_t depth = 0, values = 1;
  bool is_text = false;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    is_text ^= c == '"';
    if (is_text) {
      i += c == '\\';
    } else if ((c == '[' || c == '{') && ++depth > limits::json_depth) {
      throw Error(fmt::format("the JSON is nested too deeply: the limit is {} levels", limits::json_depth));
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == ',' && ++values > limits::trace_line_values) {
      throw Error(fmt::format("has more than {} values, which is the limit", limits::trace_line_values));
    }
  }
}

inline Json parse_json(std::string_view line) try {
  require_within_limits(line);
  return Json::parse(line);
} catch (const Json::exception& error) {
  const std::string_view message = error.what();
  const size_t column = message.find("column");
  throw Error("bad JSON: " + detail::excerpt(message.substr(column != message.npos ? column : message.find(' ') + 1)));
}

}  // namespace topcell::command
