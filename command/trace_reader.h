#pragma once

#include "command/trace_line.h"
#include "interop/gzip_file.h"

namespace topcell::command {

/// The steps of a file, gzipped or not, or of standard input if the path is `-`.
class TraceReader {
 public:
  explicit TraceReader(const std::string& path);

  /// Empty at the end. Throws for a malformed line, with the file, the line and the cause.
  std::optional<TraceLine> next();
  /// The line of the latest step, counted from 1.
  int64_t line() const { return line_; }
  const std::string& name() const { return name_; }
  /// Throws, naming the writer, if `path` is this trace.
  void refuse_to_overwrite(const std::string& path, std::string_view writer) const;

 private:
  /// Drops the line feed. False at the end.
  bool read_line(std::string& text);

  std::string name_;
  // zlib waits for a full buffer, so it cannot read for a caller that awaits each answer on a pipe.
  std::optional<GzipFile> file_;
  int64_t line_ = 0;
};

}  // namespace topcell::command
