#pragma once

#include <iconv.h>

#include "interop/bytes.h"

namespace topcell::formats {

/// A file's text, a piece at a time and without its byte-order mark.
class TextFile {
 public:
  /// The text is converted to UTF-8 from `encoding`, or from UTF-16 if the mark says so. Otherwise its bytes stay.
  TextFile(const std::string& path, std::string encoding);

  /// Empty only at the end. It lasts until the next call.
  std::string_view next();

 private:
  void convert();

  ByteSource source_;
  std::string encoding_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::string unconverted_;  // the start of a character that the latest piece cut in two
  std::string text_;
  bool is_at_start_ = true;
};

}  // namespace topcell::formats
