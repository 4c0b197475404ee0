#pragma once

// Numbers as people and spreadsheets write them.

#include <optional>
#include <string_view>

namespace topcell::formats {

/// The number in a cell, if `decimal` is the decimal mark. An empty cell, and a word such as NA, gives NaN.
std::optional<double> number_in(std::string_view cell, char decimal);

/// Whether the cell holds a value that is a number with one decimal mark or the other.
bool holds_number(std::string_view cell);

}  // namespace topcell::formats
