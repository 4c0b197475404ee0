#include "interop/bytes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>

namespace topcell::formats {
namespace {

[[noreturn]] void refuse_with_errno(std::string_view path, std::string_view verb) {
  refuse(path, "cannot be {}: {}", verb, std::generic_category().message(errno));
}

bool sync_to_disk(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool is_synced = fsync(descriptor) == 0;
  return close(descriptor) == 0 && is_synced;
}

}  // namespace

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

void replace_file(const std::string& path, const std::function<void(const std::string&)>& make) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);  // so that a link goes on pointing to the file
  if (error) refuse(path, "cannot be written: {}", error.message());
  const fs::file_status old = fs::status(target, error);
  if (exists(old) && !is_regular_file(old)) refuse(path, "is a folder, a pipe or a device, not a regular file");

  std::random_device entropy;
  const std::string temporary = fmt::format("{}.{:08x}{:08x}.tmp", target.string(), entropy(), entropy());
  try {
    make(temporary);
    if (exists(old)) fs::permissions(temporary, old.permissions(), error);
    if (!sync_to_disk(temporary) || std::rename(temporary.c_str(), target.c_str()) != 0) {
      refuse_with_errno(path, "written");
    }
  } catch (...) {
    fs::remove(temporary, error);
    throw;
  }
  sync_to_disk(target.parent_path() / ".");  // not every file system can, and either version of the file is whole
}

void write_file(const std::string& path, const std::function<void(const ByteSink&)>& write) {
  replace_file(path, [&](const std::string& temporary) {
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(temporary.c_str(), "wbxe"), std::fclose);
    if (!file) refuse_with_errno(path, "written");
    write([&](std::string_view bytes) {
      if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) < bytes.size()) refuse_with_errno(path, "written");
    });
    if (std::fclose(file.release()) != 0) refuse_with_errno(path, "written");
  });
}

}  // namespace topcell::formats
