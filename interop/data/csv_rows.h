#pragma once

// Splits a CSV file into rows of cells, with libcsv.

#include <topcell/error.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace topcell::formats {

/// A line of the file that is not blank.
struct CsvRow {
  /// From 1, as a spreadsheet would show it. Blank lines count, and a line break inside quotes does not.
  int64_t number;
  /// Without their quotes, and without the spaces around them.
  std::span<const std::string> cells;
};

/// Unlike the other faults of a row, this one is no sign of a wrong separator.
struct TooManyColumns : Error {
  using Error::Error;
};

/// Calls `visit` with each row, for as long as it gives true.
void for_each_csv_row(const std::string& path, const std::string& encoding, char separator,
                      const std::function<bool(const CsvRow&)>& visit);

}  // namespace topcell::formats
