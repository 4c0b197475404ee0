#include "interop/data/csv_rows.h"

#include <csv.h>

#include <exception>
#include <utility>
#include <vector>

#include "interop/data/text_file.h"
#include "runtime/io/limits.h"

namespace topcell::formats {
namespace {

class RowSplitter {
 public:
  RowSplitter(const std::string& path, char separator, const std::function<bool(const CsvRow&)>& visit)
      : path_(path), visit_(visit) {
    csv_init(&parser_, strict);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, buffer_step);
  }
  RowSplitter(const RowSplitter&) = delete;
  RowSplitter& operator=(const RowSplitter&) = delete;
  ~RowSplitter() { csv_free(&parser_); }

  void split(TextFile& file) {
    for (std::string_view text = file.next(); !text.empty(); text = file.next()) {
      const size_t zero = text.find('\0');
      feed(text.substr(0, zero));
      if (has_stopped_) return;
      if (zero != std::string_view::npos) {
        fail("a zero byte is no text; save a workbook as CSV, or give the file's encoding, such as UTF-16LE");
      }
      if (csv_get_buffer_size(&parser_) > limits::cell_bytes + 2 * buffer_step) fail_for_length();
    }
    if (csv_fini(&parser_, on_cell, on_row_end, this) != 0) fail("the quote that opens this cell is never closed");
    if (error_) std::rethrow_exception(error_);
  }

 private:
  // Unless it is strict, libcsv joins all the rows between a stray quote and the next into one cell.
  static constexpr unsigned char strict = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;
  static constexpr size_t buffer_step = 1 << 16;

  void feed(std::string_view text) {
    while (true) {
      text.remove_prefix(csv_parse(&parser_, text.data(), text.size(), on_cell, on_row_end, this));
      if (error_) std::rethrow_exception(error_);
      if (text.empty() || has_stopped_) return;
      if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
      if (parser_.quoted) fail("text follows the quote that closes this cell; inside quotes, write a quote twice");
      // In a cell that starts with no quote, such as 12" pipe, a quote is a plain character.
      csv_set_opts(&parser_, CSV_REPALL_NL);
      text.remove_prefix(csv_parse(&parser_, text.data(), 1, on_cell, on_row_end, this));
      csv_set_opts(&parser_, strict);
    }
  }

  void add_cell(std::string_view cell) {
    if (cell.size() > limits::cell_bytes) fail_for_length();
    if (count_ == limits::table_columns) {
      throw TooManyColumns(fmt::format("{}: row {} has more than the limit of {} columns", path_, row_, count_));
    }
    while (cell.starts_with(' ')) cell.remove_prefix(1);
    while (cell.ends_with(' ')) cell.remove_suffix(1);
    if (count_ == cells_.size()) cells_.emplace_back();
    cells_[count_++] = cell;
  }

  void end_row(int line_end) {
    const bool follows_return = std::exchange(latest_line_end_, line_end) == '\r';
    if (line_end == '\n' && follows_return && count_ == 0) return;
    if (count_ > 0) has_stopped_ = !visit_({row_, {cells_.data(), count_}});
    count_ = 0;
    ++row_;
  }

  /// An exception waits until libcsv, which is C, has returned.
  template <class Action>
  void guarded(const Action& action) noexcept try {
    if (!has_stopped_) action();
  } catch (...) {
    error_ = std::current_exception();
    has_stopped_ = true;
  }

  static void on_cell(void* text, size_t size, void* splitter) {
    auto& self = *static_cast<RowSplitter*>(splitter);
    self.guarded([&] { self.add_cell({static_cast<const char*>(text), size}); });
  }

  static void on_row_end(int line_end, void* splitter) {
    auto& self = *static_cast<RowSplitter*>(splitter);
    self.guarded([&] { self.end_row(line_end); });
  }

  [[noreturn]] void fail(std::string_view cause) const {
    refuse(path_, "row {}, column {}: {}", row_, count_ + 1, cause);
  }

  [[noreturn]] void fail_for_length() const {
    fail(fmt::format("the cell is longer than the limit of {} bytes; is a quote not closed?", limits::cell_bytes));
  }

  const std::string& path_;
  const std::function<bool(const CsvRow&)>& visit_;
  csv_parser parser_{};
  std::vector<std::string> cells_;  // the first `count_` are the row's, and the rest keep their memory for later rows
  size_t count_ = 0;
  int64_t row_ = 1;
  int latest_line_end_ = 0;
  bool has_stopped_ = false;
  std::exception_ptr error_;
};

}  // namespace

void for_each_csv_row(const std::string& path, const std::string& encoding, char separator,
                      const std::function<bool(const CsvRow&)>& visit) {
  TextFile file(path, encoding);
  RowSplitter(path, separator, visit).split(file);
}

}  // namespace topcell::formats
