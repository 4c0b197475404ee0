#include "interop/data/csv_layout.h"

#include <algorithm>
#include <map>

#include "interop/bytes.h"
#include "interop/data/cell_numbers.h"
#include "interop/data/csv_rows.h"
#include "interop/data/text_file.h"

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

/// Of the first rows that have a value, if the file is laid out so.
std::vector<RowOutline> outline_rows(const std::string& path, const CsvOptions& options, CsvLayout layout) {
  constexpr size_t sampled_rows = 200;
  const std::set<int64_t> skipped = skipped_rows(options);
  std::vector<RowOutline> rows;
  try {
    for_each_csv_row(path, options.encoding, layout.separator, [&](const CsvRow& row) {
      const int64_t cells = std::ssize(row.cells), values = cells - std::ranges::count(row.cells, "");
      if (values == 0 || row.number < layout.first_row || skipped.contains(row.number)) return true;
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
  const bool is_adjacent = above.number + 1 == full->number;
  // Numbers right under a row that is mostly full are data, and that row is a header which lacks some names.
  if (is_adjacent && full->numbers > 0 && 2 * above.values > values) return above.number;
  // A half-full row may be such a header too, and so may a few texts right over nothing but numbers.
  const bool is_half_full = 2 * above.values >= values;
  const bool is_in_doubt = is_adjacent ? is_half_full || full->numbers == full->values
                                       : is_half_full && above.values > 1 && full->numbers > 0;
  if (is_in_doubt) {
    refuse(path, "row {} may be a title or the header; give skip_rows, with or without it", above.number);
  }
  return full->number;
}

/// For Excel, a first line such as `sep=;` names the separator.
std::optional<char> declared_separator(const std::string& path, const CsvOptions& options) {
  TextFile file(path, options.encoding);
  const std::string_view start = file.next();
  if (!start.starts_with("sep=") || start.find_first_of("\r\n") != 5) return std::nullopt;
  return start[4];
}

}  // namespace

std::set<int64_t> skipped_rows(const CsvOptions& options) {
  if (!options.skip_rows) return {};
  return {options.skip_rows->begin(), options.skip_rows->end()};
}

CsvLayout find_csv_layout(const std::string& path, const CsvOptions& options) {
  const std::optional<char> declared = declared_separator(path, options);
  const std::optional<char> known = options.separator ? options.separator : declared;
  // The comma is last and so loses a tie, since it is also a decimal mark and a part of names.
  const std::string separators = known ? std::string(1, *known) : "\t;|,";
  CsvLayout layout{separators.back(), declared ? 2 : 1};
  int64_t most_even_rows = 0;
  std::vector<RowOutline> outline;
  for (const char separator : separators) {
    std::vector<RowOutline> rows = outline_rows(path, options, {separator, layout.first_row});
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
