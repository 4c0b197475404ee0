#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct gzFile_s;

namespace topcell {

/// A file to read, gzipped or not. Every failure is an `Error` that names it.
class GzipFile {
 public:
  explicit GzipFile(std::string path);

  /// Fills `bytes`, and gives how many there were: fewer only at the end of the file.
  size_t read(std::span<std::byte> bytes);
  /// The next byte, or `EOF`.
  int read_byte();
  bool is_gzipped() const;

 private:
  void throw_if_failed() const;

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace topcell
