#include "interop/bytes.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include "runtime/io/limits.h"

namespace topcell::formats {

void refuse_with_errno(std::string_view path, std::string_view verb) {
  refuse(path, "cannot be {}: {}", verb, std::generic_category().message(errno));
}

std::string ByteSource::take(size_t count, std::string_view part) const {
  std::string bytes(count, '\0');
  if (const size_t found = read(bytes); found < count) {
    refuse(name, "is cut off: {} should take {} bytes, but only {} are there", part, count, found);
  }
  return bytes;
}

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  std::FILE* file = std::fopen(path_.c_str(), "rbe");
  if (!file) refuse_with_errno(path_, "opened");
  file_.reset(file, std::fclose);
  struct stat status{};
  if (fstat(fileno(file), &status) != 0) refuse_with_errno(path_, "opened");
  if (!S_ISREG(status.st_mode)) refuse(path_, "is a folder, a pipe or a device, not a regular file");
  size_ = status.st_size;
}

ByteSource InputFile::bytes(int64_t begin, int64_t end) const {
  return {path_, [*this, next = begin, end](std::span<char> bytes) mutable {
            const int64_t first = next, last = std::min<int64_t>(end, next + std::ssize(bytes));
            while (next < last) {
              const ssize_t count = pread(fileno(file_.get()), &bytes[next - first], last - next, next);
              if (count == 0) break;
              if (count < 0 && errno != EINTR) refuse_with_errno(path_, "read");
              next += std::max<ssize_t>(count, 0);
            }
            return static_cast<size_t>(next - first);
          }};
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) number |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
  return number;
}

std::string little_endian_bytes(uint64_t number, size_t width) {
  std::string bytes;
  for (size_t i = 0; i < width; ++i) bytes += static_cast<char>(number >> 8 * i);
  return bytes;
}

void require_unpackable(const InputFile& file, uint64_t claimed_bytes) {
  constexpr uint64_t best_deflate_ratio = 1032;
  if (claimed_bytes / best_deflate_ratio > static_cast<uint64_t>(file.size())) {
    refuse(file.path(), "is cut off or damaged: it claims {} bytes, which its {} cannot hold", claimed_bytes,
           file.size());
  }
  if (claimed_bytes > limits::unpacked_bytes) {
    refuse(file.path(), "unpacks to {} bytes or more, but the limit is {}; store it uncompressed", claimed_bytes,
           limits::unpacked_bytes);
  }
}

}  // namespace topcell::formats
