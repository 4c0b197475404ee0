#include "interop/data/csv_layout.h"

#include <algorithm>
#include <map>

#include "interop/bytes.h"
#include "interop/data/cell_numbers.h"
#include "interop/data/csv_rows.h"

namespace topcell::formats {
namespace {

/// What tells a title, a header and a row of data apart.
struct RowOutline {
  int64_t number;
  int64_t cells;
  int64_t values;  // the cells that are not empty
  int64_t numbers;
  bool starts_empty;
};

/// Of the first rows that have a value.
std::vector<RowOutline> outline_rows(const std::string& path, const CsvOptions& options, char separator) {
  constexpr size_t sampled_rows = 200;
  const std::set<int64_t> skipped = skipped_rows(options);
  std::vector<RowOutline> rows;
  try {
    for_each_csv_row(path, options.encoding, separator, [&](const CsvRow& row) {
      const int64_t cells = std::ssize(row.cells), values = cells - std::ranges::count(row.cells, "");
      if (values == 0 || skipped.contains(row.number)) return true;
      rows.push_back({row.number, cells, values, std::ranges::count_if(row.cells, holds_number), row.cells[0].empty()});
      return rows.size() < sampled_rows;
    });
  } catch (const TooManyColumns&) {
    throw;
  } catch (const Error&) {
    // A wrong separator puts quotes in wrong places. With the right one, the reading proper reports the fault.
    return rows;
  }
  return rows;
}

/// The count that covers the most cells, so that a table outweighs many short titles. One row alone has no weight.
int64_t usual(const std::vector<RowOutline>& rows, int64_t RowOutline::* count) {
  std::map<int64_t, int64_t> rows_by_count;
  for (const RowOutline& row : rows) ++rows_by_count[row.*count];
  const auto weight = [](const auto& entry) { return entry.first * (entry.second - 1); };
  return std::ranges::max_element(rows_by_count, {}, weight)->first;
}

/// The header is the first row that is as full as the table's rows. It need not name a first column of row numbers.
int64_t header_among(const std::string& path, const std::vector<RowOutline>& rows) {
  const int64_t values = usual(rows, &RowOutline::values);
  const auto is_full = [&](const RowOutline& row) { return row.values + row.starts_empty >= values; };
  const auto full = std::ranges::find_if(rows, is_full);
  if (full == rows.begin()) return full->number;
  const RowOutline& above = *std::prev(full);
  // Names over numbers are a header, whatever stands above them.
  if (full->numbers == 0 && std::ranges::any_of(full, rows.end(), &RowOutline::numbers)) return full->number;
  const bool is_half_full = 2 * above.values >= values;
  // One text over two columns, or a few over nothing but numbers, could be a title or a header that lacks names.
  const bool is_in_doubt = is_half_full ? above.values == 1 : full->numbers == full->values;
  if (is_in_doubt && above.number + 1 == full->number) {
    refuse(path, "row {} may be a title or the header; give skip_rows, with or without it", above.number);
  }
  // Numbers under a row that is at least half full are data, and that row is a header which lacks some names.
  return full->numbers > 0 && is_half_full && !is_in_doubt ? above.number : full->number;
}

}  // namespace

std::set<int64_t> skipped_rows(const CsvOptions& options) {
  if (!options.skip_rows) return {};
  return {options.skip_rows->begin(), options.skip_rows->end()};
}

CsvLayout find_csv_layout(const std::string& path, const CsvOptions& options) {
  // The comma is last and so loses a tie, since it is also a decimal mark and a part of names.
  const std::string separators = options.separator ? std::string(1, *options.separator) : "\t;|,";
  CsvLayout layout{separators.back()};
  int64_t most_even_rows = 0;
  std::vector<RowOutline> outline;
  for (const char separator : separators) {
    std::vector<RowOutline> rows = outline_rows(path, options, separator);
    if (rows.empty()) continue;
    const int64_t cells = usual(rows, &RowOutline::cells);
    const int64_t even_rows = std::ranges::count(rows, cells, &RowOutline::cells);
    if (cells == 1 || even_rows <= most_even_rows) continue;
    most_even_rows = even_rows;
    layout.separator = separator;
    outline = std::move(rows);
  }
  if (!outline.empty() && options.header && !options.skip_rows) layout.first_row = header_among(path, outline);
  return layout;
}

}  // namespace topcell::formats
