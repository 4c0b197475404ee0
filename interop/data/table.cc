#include "interop/data/table.h"

#include <topcell/detail/messages.h>
#include <topcell/op/call.h>
#include <topcell/ops/indexing.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <cmath>

#include "interop/bytes.h"
#include "interop/data/cell_numbers.h"
#include "interop/data/letter_case.h"

namespace topcell {
namespace formats {
namespace {

[[noreturn]] void refuse_column_name(const detail::TableCells& table, std::string_view name) {
  std::string known;
  for (const std::string& other : table.names) known += (known.empty() ? "'" : ", '") + other + "'";
  const bool is_ascii = std::ranges::all_of(name, [](unsigned char byte) { return byte < 0x80; });
  refuse(table.path, "has no column '{}', but {}{}", name, detail::excerpt(known),
         is_ascii ? "" : "; if the file is not in UTF-8, give its encoding, such as WINDOWS-1252");
}

size_t column_position(const detail::TableCells& table, std::string_view name) {
  const auto [first, last] = table.positions_by_lower_name.equal_range(in_lower_case(name));
  for (auto entry = first; entry != last; ++entry) {
    if (table.names[entry->second] == name) return entry->second;
  }
  if (std::distance(first, last) != 1) refuse_column_name(table, name);
  return first->second;
}

/// Nothing if the cell holds no number, or if its number depends on a decimal mark that is not known.
std::optional<double> certain_number(const detail::TableColumn& column, std::string_view cell) {
  if (column.decimal) return number_in(cell, *column.decimal);
  const bool has_mark = cell.find_first_of(".,") != std::string_view::npos;
  return has_mark ? std::nullopt : number_in(cell, '.');
}

std::string why_no_number(const detail::TableColumn& column, std::string_view cell) {
  if (!holds_number(cell))
    return "is no number; mend it, read labels, or give its row in skip_rows with any titles and totals";
  if (column.decimal) return fmt::format("is no number with this column's decimal mark, '{}'", *column.decimal);
  return "is another number with a decimal point than with a decimal comma; give the decimal mark";
}

void read_numbers(const detail::TableCells& table, size_t position, const WriteAccess<double>& numbers) {
  const detail::TableColumn& column = table.columns[position];
  size_t row = 0;
  for (const std::string_view cell : column.cells) {
    const std::optional<double> number = certain_number(column, cell);
    if (!number) {
      refuse(table.path, "row {}, column {} ({}): '{}' {}", table.row_numbers[row], position + 1,
             detail::excerpt(table.names[position]), detail::excerpt(cell), why_no_number(column, cell));
    }
    numbers[row++] = *number;
  }
}

using IndexOfText = std::map<std::string_view, int64_t>;

/// Gives each text its index, and gives the names of the indices.
std::vector<std::string> index_by_bytes(IndexOfText& indices) {
  std::vector<std::string> names;
  for (auto& [text, index] : indices) {
    if (text.empty()) continue;
    index = std::ssize(names);
    names.emplace_back(text);
  }
  return names;
}

/// The same if all are numbers, where 2 comes before 10, and 2.0 is 2. Codes such as 1.1 and 1.10 are no numbers.
std::optional<std::vector<std::string>> index_by_value(const detail::TableColumn& column, IndexOfText& indices) {
  // From here on, different whole numbers can be one double.
  constexpr double inexact = 0x1p53;
  std::map<double, std::vector<std::string_view>> spellings;
  for (const auto& [text, index] : indices) {
    const std::optional<double> number = certain_number(column, text);
    if (!number || std::abs(*number) >= inexact) return std::nullopt;
    if (std::isnan(*number)) continue;
    std::vector<std::string_view>& texts = spellings[*number];
    texts.push_back(text);
    const auto whole_part = [&](std::string_view all) { return all.substr(0, all.find(column.decimal.value_or('.'))); };
    const bool is_same_label = std::trunc(*number) == *number && whole_part(texts[0]) == whole_part(text);
    if (texts.size() > 1 && !is_same_label) return std::nullopt;
  }
  if (spellings.empty()) return std::nullopt;

  std::vector<std::string> names;
  for (const auto& [number, texts] : spellings) {
    for (const std::string_view text : texts) indices[text] = std::ssize(names);
    names.emplace_back(texts.front());
  }
  return names;
}

}  // namespace
}  // namespace formats

int64_t Table::size() const { return std::ssize(cells_->row_numbers); }

const std::vector<std::string>& Table::names() const { return cells_->names; }

int64_t Table::position(std::string_view name) const { return formats::column_position(*cells_, name); }

Tensor Table::numbers(std::string_view name, TensorOptions options) const {
  const Tensor column = numbers({std::string(name)}, options);
  const Pause pause;
  const detail::Internal internal;
  return column.reshape({size()});
}

Tensor Table::numbers(std::initializer_list<std::string> names, TensorOptions options) const {
  return numbers(std::vector(names), options);
}

Tensor Table::numbers(const std::vector<std::string>& names, TensorOptions options) const {
  const DType dtype = options.dtype.value_or(default_dtype());
  if (!is_floating(dtype)) {
    formats::refuse(cells_->path, "numbers need a floating dtype, which has NaN for empty cells, and not {}",
                    name_of(dtype));
  }
  const Pause pause;
  const detail::Internal internal;
  Tensor result = zeros({size(), names.size()}, {dtype});
  const Tensor column = zeros({size()}, {float64});
  for (size_t i = 0; i < names.size(); ++i) {
    formats::read_numbers(*cells_, position(names[i]), column.write<double>());
    result(Slice(), i).copy_from(column);
  }
  return result;
}

Labels Table::labels(std::string_view name) const {
  const detail::TableColumn& column = cells_->columns[position(name)];
  formats::IndexOfText index_of;
  for (const std::string_view cell : column.cells) index_of.try_emplace(cell, -1);
  std::optional<std::vector<std::string>> names = formats::index_by_value(column, index_of);
  if (!names) names = formats::index_by_bytes(index_of);

  std::vector<int64_t> indices;
  for (const std::string_view cell : column.cells) indices.push_back(index_of[cell]);
  return {tensor(indices), std::move(*names)};
}

bool Table::is_numeric(std::string_view name) const {
  int64_t numbers = 0, texts = 0;
  for (const std::string_view cell : cells_->columns[position(name)].cells) {
    if (formats::holds_number(cell)) {
      ++numbers;
    } else if (!formats::number_in(cell, '.')) {
      ++texts;
    }
  }
  return numbers >= texts;
}

}  // namespace topcell
