#pragma once

// What a `Table` holds: the text of each cell. It is read as a number or a label only when the program asks, so that a
// column which is not used cannot cause an error.

#include <topcell/table.h>

#include <map>

namespace topcell::detail {

/// Texts that lie one after the other, each ended by a zero byte.
class CellList {
 public:
  struct Iterator {
    std::string_view operator*() const { return cell; }
    void operator++() { cell = cell.data() + cell.size() + 1; }
    bool operator==(const char* end) const { return cell.data() == end; }

    std::string_view cell;
  };
  Iterator begin() const { return {text_.c_str()}; }
  const char* end() const { return text_.data() + text_.size(); }

  void push_back(const std::string& cell) { text_.append(cell.c_str(), cell.size() + 1); }
  void pop_back() { text_.resize(text_.size() - last(1)[0].size() - 1); }
  /// At most that many cells, from the last one backwards.
  std::vector<std::string_view> last(size_t count) const {
    std::vector<std::string_view> cells;
    for (std::string_view earlier = text_; !earlier.empty() && cells.size() < count;) {
      earlier.remove_suffix(1);
      cells.push_back(earlier.substr(earlier.rfind('\0') + 1));
      earlier.remove_suffix(cells.back().size());
    }
    return cells;
  }

  /// Whether any cell has this character.
  bool has(char letter) const { return text_.find(letter) != std::string::npos; }
  bool has_value() const { return text_.find_first_not_of('\0') != std::string::npos; }

 private:
  std::string text_;
};

struct TableColumn {
  CellList cells;
  /// The decimal mark, unless the file leaves it open.
  std::optional<char> decimal;
};

struct TableCells {
  std::string path;
  /// The number that each row has in the file, for messages.
  std::vector<int64_t> row_numbers;
  std::vector<TableColumn> columns;
  std::vector<std::string> names;
  std::multimap<std::string, size_t> positions_by_lower_name;
};

}  // namespace topcell::detail
