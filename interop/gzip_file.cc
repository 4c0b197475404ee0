#include "interop/gzip_file.h"

#include <topcell/error.h>
#include <zlib.h>

#include <cerrno>
#include <system_error>

namespace topcell {

GzipFile::GzipFile(std::string path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  if (!file_) throw Error(path_ + ": cannot be opened: " + std::generic_category().message(errno), ErrorKind::file);
}

size_t GzipFile::read(std::span<std::byte> bytes) {
  const size_t count = gzfread(bytes.data(), 1, bytes.size(), file_.get());
  if (count < bytes.size()) throw_if_failed();
  return count;
}

int GzipFile::read_byte() {
  const int byte = gzgetc(file_.get());
  if (byte < 0) throw_if_failed();
  return byte;
}

bool GzipFile::is_gzipped() const { return gzdirect(file_.get()) == 0; }

void GzipFile::throw_if_failed() const {
  int code = Z_OK;
  const char* path_and_cause = gzerror(file_.get(), &code);
  if (code == Z_BUF_ERROR) throw Error(path_ + ": is cut off, in the middle of its gzip stream", ErrorKind::file);
  if (code != Z_OK) throw Error(path_and_cause, ErrorKind::file);
}

}  // namespace topcell
