#include "interop/data/text_file.h"

#include <cerrno>
#include <utility>

namespace topcell::formats {

TextFile::TextFile(const std::string& path, std::string encoding) : encoding_(std::move(encoding)) {
  const InputFile file(path);
  source_ = file.bytes(0, file.size());
  std::string mark(2, '\0');
  file.bytes(0, 2).read(mark);
  if (encoding_.empty() && (mark == "\xff\xfe" || mark == "\xfe\xff")) encoding_ = "UTF-16";
  if (encoding_.empty()) return;

  iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) refuse(path, "`iconv -l` lists no encoding '{}'", encoding_);
  converter_.reset(converter);
}

std::string_view TextFile::next() {
  constexpr size_t piece_bytes = 1 << 16;
  constexpr std::string_view utf8_mark = "\xef\xbb\xbf";
  text_.resize(piece_bytes);
  text_.resize(source_.read(text_));
  if (converter_) convert();
  if (std::exchange(is_at_start_, false) && text_.starts_with(utf8_mark)) text_.erase(0, utf8_mark.size());
  return text_;
}

void TextFile::convert() {
  unconverted_ += text_;
  // A character takes at least one byte, and at most four in UTF-8.
  text_.resize(4 * unconverted_.size());
  char* in = unconverted_.data();
  char* out = text_.data();
  size_t in_left = unconverted_.size(), out_left = text_.size();
  const bool is_whole = iconv(converter_.get(), &in, &in_left, &out, &out_left) != static_cast<size_t>(-1);
  text_.resize(text_.size() - out_left);
  if (!is_whole && (errno != EINVAL || text_.empty())) refuse(source_.name, "is cut off, or is not in {}", encoding_);
  unconverted_.erase(0, unconverted_.size() - in_left);
}

}  // namespace topcell::formats
