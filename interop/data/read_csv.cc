// Gathers a file's rows into columns, and settles their names and their decimal marks.

#include <algorithm>
#include <cmath>
#include <set>

#include "interop/bytes.h"
#include "interop/data/cell_numbers.h"
#include "interop/data/csv_layout.h"
#include "interop/data/csv_rows.h"
#include "interop/data/letter_case.h"
#include "interop/data/table.h"

namespace topcell {
namespace formats {
namespace {

/// Empty cells at the end of a row may be left out of the header or of the data, but of all the data alike.
void require_even(const detail::TableCells& table, const std::vector<std::string>& header, const CsvRow& row) {
  const size_t cells = row.cells.size();
  const auto has_value_from = [](std::span<const std::string> texts, size_t first) {
    return first < texts.size() && !std::ranges::all_of(texts.subspan(first), &std::string::empty);
  };
  const auto fail = [&](std::string_view other, size_t expected) {
    refuse(table.path, "row {}, column {}: the row has {} cell{}, but {} has {}; {}", row.number,
           std::min(cells, expected) + 1, cells, cells == 1 ? "" : "s", other, expected,
           cells < expected ? "mend it, or give it in skip_rows" : "put quotes around a cell that holds the separator");
  };
  if (!header.empty() && (has_value_from(header, cells) || has_value_from(row.cells, header.size()))) {
    fail("the header", header.size());
  }
  if (!table.columns.empty() && cells != table.columns.size()) {
    fail(fmt::format("row {}", table.row_numbers[0]), table.columns.size());
  }
}

/// Fills the columns, and gives the header's cells.
std::vector<std::string> gather_rows(detail::TableCells& table, const CsvOptions& options, const CsvLayout& layout) {
  const std::set<int64_t> skipped = skipped_rows(options);
  std::vector<std::string> header;
  for_each_csv_row(table.path, options.encoding, layout.separator, [&](const CsvRow& row) {
    if (row.number < layout.first_row || skipped.contains(row.number)) return true;
    // In a table of one column, "" is how a cell is left empty.
    const bool is_lone_cell = row.cells.size() == 1 && std::max(header.size(), table.columns.size()) == 1;
    if (!is_lone_cell && std::ranges::all_of(row.cells, &std::string::empty)) return true;
    if (options.header && header.empty()) {
      header.assign(row.cells.begin(), row.cells.end());
      return true;
    }
    require_even(table, header, row);
    table.columns.resize(row.cells.size());
    for (size_t i = 0; i < row.cells.size(); ++i) table.columns[i].cells.push_back(row.cells[i]);
    table.row_numbers.push_back(row.number);
    return true;
  });
  return header;
}

/// A column with neither a name nor a value is dropped, if it is among the last.
void name_columns(detail::TableCells& table, std::vector<std::string> header) {
  header.resize(table.columns.size());
  while (header.size() > 1 && header.back().empty() && !table.columns.back().cells.has_value()) {
    header.pop_back();
    table.columns.pop_back();
  }
  std::set<std::string> taken{""};
  for (size_t i = 0; i < header.size(); ++i) {
    while (!taken.insert(header[i]).second) header[i] += fmt::format("#{}", i + 1);
    table.positions_by_lower_name.emplace(in_lower_case(header[i]), i);
  }
  table.names = std::move(header);
}

/// The mark of the first cell that is a number with only one of the two, as 0.125 and 1,5 are and 1.234 is not.
std::optional<char> decimal_shown_by(const detail::CellList& cells) {
  if (!cells.has('.') && !cells.has(',')) return std::nullopt;
  for (const std::string_view cell : cells) {
    const bool fits_point = number_in(cell, '.').has_value(), fits_comma = number_in(cell, ',').has_value();
    if (fits_point != fits_comma) return fits_point ? '.' : ',';
  }
  return std::nullopt;
}

/// A column that shows no mark has that of the others, if they agree.
void find_decimal_marks(std::vector<detail::TableColumn>& columns, char separator) {
  std::set<char> shown;
  for (detail::TableColumn& column : columns) {
    column.decimal = decimal_shown_by(column.cells);
    if (column.decimal) shown.insert(*column.decimal);
  }
  for (detail::TableColumn& column : columns) {
    if (column.decimal) continue;
    // Between commas, a cell such as "1,2" may as well be a list, and must not decide on 1.234 or "1,234" elsewhere.
    const bool is_in_doubt = separator == ',' && shown.contains(',');
    if (shown.size() == 1 && !is_in_doubt) column.decimal = *shown.begin();
    // Between commas, a point is a decimal one unless something says otherwise.
    if (shown.empty() && separator == ',' && !column.cells.has(',')) column.decimal = '.';
  }
}

/// How many rows follow a word for a total that is among the last few cells, if no other cell of the column is that
/// word.
std::optional<size_t> rows_below_total(const detail::CellList& cells) {
  constexpr std::string_view words[] = {"total", "totals", "total:", "grand total", "sum"};
  constexpr size_t most_summary_rows = 5;
  const std::vector<std::string_view> last = cells.last(most_summary_rows);
  for (size_t below = last.size(); below-- > 0;) {
    if (std::ranges::count(words, in_lower_case(last[below])) == 0) continue;
    int64_t uses = 0;
    for (const std::string_view cell : cells) uses += cell == last[below];
    if (uses == 1) return below;
  }
  return std::nullopt;
}

bool ends_in_its_sum(const detail::TableColumn& column) {
  double sum = 0, last = 0;
  for (const std::string_view cell : column.cells) {
    if (!std::isnan(last)) sum += last;
    last = number_in(cell, column.decimal.value_or('.')).value_or(NAN);
  }
  // A spreadsheet adds its numbers before it rounds them for the file.
  return std::abs(last - sum) < 1e-3 * std::abs(sum);
}

/// A last row that is called a total is dropped if its numbers bear that out. If they do not, or if a few rows follow
/// it, such as an average, it may be either, unless the user has chosen the rows.
void drop_totals(detail::TableCells& table, bool are_rows_chosen) {
  bool has_total = false;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const std::optional<size_t> below = rows_below_total(table.columns[i].cells);
    if (!below) continue;
    has_total = *below == 0 && (has_total || std::ranges::any_of(table.columns, ends_in_its_sum));
    if (has_total || are_rows_chosen) continue;
    refuse(table.path, "row {}, column {}: '{}' may be data or a row of totals; give skip_rows, with or without it",
           table.row_numbers.rbegin()[*below], i + 1, table.columns[i].cells.last(*below + 1).back());
  }
  if (!has_total) return;
  for (detail::TableColumn& column : table.columns) column.cells.pop_back();
  table.row_numbers.pop_back();
}

}  // namespace
}  // namespace formats

Table read_csv(const std::string& path, const CsvOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',') {
    formats::refuse(path, "the decimal mark must be '.' or ',', but is '{}'", *options.decimal);
  }
  const formats::CsvLayout layout = formats::find_csv_layout(path, options);
  const auto table = std::make_shared<detail::TableCells>();
  table->path = path;
  std::vector<std::string> header = formats::gather_rows(*table, options, layout);
  if (table->row_numbers.empty())
    formats::refuse(path, "{}", header.empty() ? "is empty" : "has a header, but no rows");
  formats::name_columns(*table, std::move(header));

  if (options.decimal) {
    for (detail::TableColumn& column : table->columns) column.decimal = options.decimal;
  } else {
    formats::find_decimal_marks(table->columns, layout.separator);
  }
  if (!options.skip_rows || !options.skip_rows->empty()) formats::drop_totals(*table, options.skip_rows.has_value());
  return Table(table);
}

}  // namespace topcell
