#pragma once

/// \file
/// Tables from CSV files; see docs/data.md. A static link needs `-lcsv` for them.

#include <topcell/creation.h>

#include <memory>
#include <string>

namespace topcell {

namespace detail {
struct TableCells;
}

/// A column of classes.
struct Labels {
  /// `int64[rows]`: each cell's position in `names`, or -1 if the cell is empty.
  Tensor indices;
  /// Sorted by value if all are numbers, and otherwise by their bytes.
  std::vector<std::string> names;
};

/// Columns of cells, each of which can be read as numbers or as labels. A copy shares them.
/// A column is found by its name, in any letter case if that leaves no doubt.
class Table {
 public:
  /// The number of rows, without the header.
  int64_t size() const;
  /// Of the columns, in the file's order.
  const std::vector<std::string>& names() const;
  /// Of a column among `names()`. If there is no such column, the error lists them.
  int64_t position(std::string_view name) const;

  ///@{
  /// One column as `[rows]`, or a list of them as `[rows, columns]`, in a floating dtype. An empty cell is NaN. Any
  /// other that holds no number is an error, which names its row and column.
  Tensor numbers(std::string_view name, TensorOptions options = {}) const;
  Tensor numbers(const std::vector<std::string>& names, TensorOptions options = {}) const;
  Tensor numbers(std::initializer_list<std::string> names, TensorOptions options = {}) const;
  ///@}
  /// A column as the indices of its different values.
  Labels labels(std::string_view name) const;
  /// Whether a column is meant as numbers: at least half of the cells that have a value hold one.
  bool is_numeric(std::string_view name) const;

  /// \private
  explicit Table(std::shared_ptr<const detail::TableCells> cells) : cells_(std::move(cells)) {}

 private:
  std::shared_ptr<const detail::TableCells> cells_;
};

/// For `read_csv`.
struct CsvOptions {
  /// If left out: whichever of a tab, `;`, `|` and `,` gives the most rows of one length.
  std::optional<char> separator = {};
  /// `.` or `,`. If left out: the one that the file's numbers show.
  std::optional<char> decimal = {};
  /// A name that `iconv -l` lists, such as `WINDOWS-1252`. If left out, names and labels keep the file's bytes, unless
  /// it starts with the byte-order mark of UTF-16.
  std::string encoding = {};
  /// If false, the columns are named `#1`, `#2` and so on.
  bool header = true;
  /// The rows to leave out, numbered from 1 as in a spreadsheet. If left out: any titles above the header. A last row
  /// of totals that add up is left out too, unless the list is empty.
  std::optional<Ints> skip_rows = {};
};

/// The table in a file of separated values. A ragged row is an error.
Table read_csv(const std::string& path, const CsvOptions& options = {});

}  // namespace topcell
