#pragma once

#include <string>
#include <string_view>

namespace topcell {

/// `text` as a JSON string, with its quotes. Bytes that are not UTF-8 are replaced.
std::string json_string(std::string_view text);

}  // namespace topcell
