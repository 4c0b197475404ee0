#pragma once

// Where the bytes of a tensor file come from, and where they go.

#include <fmt/core.h>
#include <topcell/error.h>

#include <cstdio>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace topcell::formats {

/// Throws an `Error` about `subject`: a file, or a part of one.
template <class... Details>
[[noreturn]] void refuse(std::string_view subject, fmt::format_string<Details...> cause, Details&&... details) {
  throw Error(fmt::format("{}: {}", subject, fmt::format(cause, std::forward<Details>(details)...)), ErrorKind::file);
}

/// Says that `path` cannot be opened, read or written, and why.
[[noreturn]] void refuse_with_errno(std::string_view path, std::string_view verb);

/// Bytes that are read in order.
struct ByteSource {
  /// The next `count` bytes. If there are fewer, it says that `part` is cut off.
  std::string take(size_t count, std::string_view part) const;

  /// What messages call it.
  std::string name;
  /// Fills the span, and gives how many bytes there were: fewer only at the end.
  std::function<size_t(std::span<char>)> read;
};

/// An open regular file.
class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }
  /// The bytes in [begin, end). The source keeps the file open.
  ByteSource bytes(int64_t begin, int64_t end) const;

 private:
  std::string path_;
  std::shared_ptr<std::FILE> file_;
  int64_t size_ = 0;
};

/// The unsigned number in up to 8 bytes, of which the first is the lowest.
uint64_t little_endian(std::string_view bytes);
/// The first `width` bytes of that form.
std::string little_endian_bytes(uint64_t number, size_t width);

/// Checks what a compressed file claims to hold, before memory is taken on its word.
void require_unpackable(const InputFile& file, uint64_t claimed_bytes);

using ByteSink = std::function<void(std::string_view)>;

}  // namespace topcell::formats
