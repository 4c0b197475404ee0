#pragma once

#include <topcell/table.h>

#include <set>

namespace topcell::formats {

/// How a table lies in its file.
struct CsvLayout {
  char separator = ',';
  /// The number of the header's row. Those above it are titles.
  int64_t first_row = 1;
};

/// The numbers of the rows that the options leave out.
std::set<int64_t> skipped_rows(const CsvOptions& options);

/// What the options say, and for the rest what the file's first rows show.
CsvLayout find_csv_layout(const std::string& path, const CsvOptions& options);

}  // namespace topcell::formats
