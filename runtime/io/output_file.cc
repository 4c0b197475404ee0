#include "runtime/io/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <topcell/error.h>
#include <unistd.h>

#include <cerrno>

namespace topcell {

void refuse_read_only(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  // The system lets root write anything, but the mode still says that the file is meant to stay.
  const bool is_protected = (status.st_mode & S_IWUSR) == 0;
  const bool is_denied = faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES;
  if (is_protected || is_denied) {
    throw Error(path + ": cannot be written: it is read-only; make it writable, remove it or choose another name",
                ErrorKind::file);
  }
}

std::filesystem::path link_target(std::filesystem::path path) {
  // Linux follows no more, so whoever opens the end of a cycle is told of it.
  constexpr int longest_chain = 40;
  for (int step = 0; step < longest_chain; ++step) {
    std::error_code no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

std::string path_of_this_process(const std::string& path) {
  if (std::error_code absent; std::filesystem::is_other(path, absent)) return path;
  refuse_read_only(path);
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return path;
  close(descriptor);
  return fmt::format("{}.{}", path, getpid());
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  refuse_read_only(path_);
  stream_.open(path_, std::ios::binary);
  check();
}

void OutputFile::write(std::string_view text) {
  stream_ << text;
  check();
}

void OutputFile::flush() {
  stream_.flush();
  check();
}

void OutputFile::check() const {
  if (!stream_) throw Error(path_ + ": cannot be written: " + std::generic_category().message(errno), ErrorKind::file);
}

}  // namespace topcell
